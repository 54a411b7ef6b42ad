"""Who may look and act: the token, the session it opens, and the checks against other sites."""

import hmac
import ipaddress
import secrets
import socket
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from flask import Flask, Response, abort, request, session

from rackwatch.core.config.site import Config
from rackwatch.core.config.web import WebConfig
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.plugins.text import printable

SHORTEST_TOKEN = 16
LONGEST_NAME = 64
SESSION_LIFE = timedelta(days=7)
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def token_path(config: Config) -> Path:
    return config.state_dir / "web-token"


def read_token(config: Config) -> str:
    path = token_path(config)
    try:
        token = path.read_text("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist yet: start `rackwatch controller`") from None
    except PermissionError:
        group = config.controller.admin_group
        raise RackwatchError(f"only root and the group {group} may read {path}") from None
    if len(token) < SHORTEST_TOKEN:
        raise InputError(f"{path} is too short to be a token: delete it to have a new one made")
    return token


def sign_in_address(config: Config) -> str:
    return f"{config.web.url}/?{urlencode({'token': read_token(config)})}"


def protect(app: Flask, web: WebConfig, token: str) -> None:
    app.secret_key = token  # so a new token ends every session
    app.config.update(
        MAX_CONTENT_LENGTH=1 << 16,
        PERMANENT_SESSION_LIFETIME=SESSION_LIFE,
        SESSION_COOKIE_NAME=f"rackwatch-{web.port}",
        SESSION_COOKIE_SAMESITE="Lax",
    )
    own = socket.gethostname()
    names = {name.lower() for name in ("localhost", web.host, own, *web.hostnames)}
    app.before_request(lambda: _check_host(names))
    app.before_request(_check_form)
    app.after_request(_add_headers)


def sign_in(offered: str, token: str) -> bool:
    accepted = hmac.compare_digest(offered.strip().encode(), token.encode())
    if accepted:
        session.permanent = True
        session.update(signed_in=True, csrf=secrets.token_urlsafe())
    return accepted


def is_signed_in() -> bool:
    return bool(session.get("signed_in"))


def form_token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe()))


def acting_user() -> str:
    """The token is shared, so the name is the one that was typed, and is marked as such."""
    name = printable(request.form.get("name", "")).strip()
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"Give your name, in at most {LONGEST_NAME} letters: it goes on record")
    session["name"] = name
    return f"{name} (web)"


def _check_host(names: set[str]) -> None:
    """Another site can point its own name at our address, but cannot change that name."""
    host = urlsplit(f"//{request.host}").hostname or ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if host not in names:
            abort(400, f"This page is not served as {host!r}: add that name to web.hostnames.")


def _check_form() -> None:
    if request.method == "POST":
        is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
        offered = request.form.get("csrf", "")
        if not (is_ours and hmac.compare_digest(offered.encode(), form_token().encode())):
            abort(403, "That form is out of date, or came from another site. Reload the page.")


def _add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
