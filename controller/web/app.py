"""The addresses of the live page, and what each shows or does."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import urlencode

from flask import Blueprint, Flask, abort, current_app, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from werkzeug.exceptions import HTTPException

from rackwatch.controller.api import Api, Caller
from rackwatch.controller.store.reading import reading
from rackwatch.controller.web import access, metrics
from rackwatch.controller.web.charts import Window
from rackwatch.controller.web.live import LiveSource
from rackwatch.controller.web.pages.alert import alert_page
from rackwatch.controller.web.pages.alerts import alerts_page
from rackwatch.controller.web.pages.job import job_page
from rackwatch.controller.web.pages.node import node_page
from rackwatch.controller.web.pages.page import TEMPLATES, NotFoundError, Page
from rackwatch.controller.web.pages.patterns import patterns_page
from rackwatch.controller.web.pages.room import COLOURINGS, rack_page, room_page
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.times import MINUTE, parse_time
from rackwatch.models.minute import Minute

REFRESH_S = 30
FASTEST_REFRESH_S = 2
STALE_S = 7 * MINUTE  # past the longest grace period
LAST_PAGE = 100_000
_OPEN_TO_ALL = ("static", "pages.sign_in", "pages.metrics")
_NEVER_PUBLIC = ("pages.job", "pages.patterns")
_REFRESHED = ("pages.room", "pages.rack", "pages.alerts", "pages.alert")

pages = Blueprint("pages", __name__)


class Running(Protocol):
    """What the page needs of the controller."""

    @property
    def minute(self) -> Minute | None: ...

    @property
    def api(self) -> Api: ...


@dataclass(frozen=True)
class _Site:
    config: Config
    controller: Running
    token: str


def create_app(config: Config, controller: Running, token: str) -> Flask:
    app = Flask(__package__)
    app.extensions["site"] = _Site(config, controller, token)
    access.protect(app, config.web, token)
    app.register_blueprint(pages)
    return app


@pages.before_app_request
def admit() -> ResponseReturnValue | None:
    if "token" in request.args and access.sign_in(request.args["token"], _site().token):
        rest = [(key, value) for key, value in request.args.items(multi=True) if key != "token"]
        return redirect(_local(request.path) + (f"?{urlencode(rest)}" if rest else ""))
    if request.endpoint in _OPEN_TO_ALL or access.is_signed_in():
        return None
    about_jobs = request.endpoint in _NEVER_PUBLIC or request.args.get("job")
    if _site().config.web.public and request.method != "POST" and not about_jobs:
        return None
    wanted = request.full_path.rstrip("?") if request.method == "GET" else "/"
    return redirect(url_for("pages.sign_in", next=wanted))


@pages.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    refused = request.method == "POST"
    if refused and access.sign_in(request.form.get("token", ""), _site().token):
        return redirect(_local(request.args.get("next", "/")), 303)
    return _show(Page("sign_in.html", "Sign in", {"refused": refused})), 403 if refused else 200


@pages.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for(".sign_in"), 303)


@pages.get("/")
def room() -> str:
    return _show(room_page(_source(), _colouring()))


@pages.get("/racks/<path:name>")
def rack(name: str) -> str:
    return _show(rack_page(_source(), name, _colouring()))


@pages.get("/alerts")
def alerts() -> str:
    number = min(max(request.args.get("number", 1, type=int), 1), LAST_PAGE)
    return _show(alerts_page(_source(), request.args, number))


@pages.get("/alerts/<path:name>")
def alert(name: str) -> str:
    return _show(alert_page(_source(), name))


@pages.get("/nodes/<path:name>")
def node(name: str) -> str:
    window = _window(request.args) if "start" in request.args else None
    return _show(node_page(_source(), name, window, request.args.getlist("signal")))


@pages.get("/jobs/<path:name>")
def job(name: str) -> str:
    return _show(job_page(_source(), name))


@pages.get("/patterns")
def patterns() -> str:
    return _show(patterns_page(_source(), request.args.get("rack", "")))


@pages.get("/find")
def find() -> ResponseReturnValue:
    source, text = _source(), request.args.get("q", "").strip()
    minute = source.latest()
    if minute and text in minute.fleet.row:
        return redirect(url_for(".node", name=text))
    if text in _site().config.racks:
        return redirect(url_for(".rack", name=text))
    if source.runs(text):
        return redirect(url_for(".job", name=text))
    if found := source.alert(text):
        return redirect(url_for(".alert", name=found.id))
    if "[" in text or "," in text:
        return redirect(url_for(".alerts", nodes=text))
    raise NotFoundError(f"No node, rack, job or alert is called {text}.")


@pages.get("/metrics", endpoint="metrics")
def exposition() -> ResponseReturnValue:
    text = metrics.exposition(_site().config, _source().conn)
    return text, {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}


@pages.post("/alerts/<path:name>")
def act(name: str) -> ResponseReturnValue:
    if request.form["act"] == "acknowledge":
        _ask("ack", id=name)
    else:
        _ask("label", alert_id=name, verdict=request.form["act"])
    return redirect(url_for(".alert", name=name), 303)


@pages.post("/nodes/<path:name>")
def interval(name: str) -> ResponseReturnValue:
    form = request.form
    view = marked = _window(form)
    if form["act"] != "zoom":
        kind = form["kind"] if form["act"] == "mark" else None
        _ask("mark", node=name, start=marked.start, end=marked.end, kind=kind)
        view = _window(form, "view_")
    signals = form.getlist("signal")
    return redirect(
        url_for(".node", name=name, start=view.start, end=view.end, signal=signals), 303
    )


@pages.post("/patterns")
def move() -> ResponseReturnValue:
    to, segments = request.form["to"], [_segment(key) for key in request.form.getlist("segment")]
    if not segments:
        raise InputError("Tick the segments to move first")
    beside = None if to in ("new", "release") else _segment(to)
    _ask("move_segments", segments=segments, beside=beside, release=to == "release")
    return redirect(url_for(".patterns", rack=request.args.get("rack")), 303)


@pages.app_errorhandler(RackwatchError)
def explain(error: RackwatchError) -> ResponseReturnValue:
    statuses = {NotFoundError: (404, "Not found"), InputError: (400, "That will not do")}
    status, title = statuses.get(type(error), (503, "The controller could not do that"))
    return _show(Page("problem.html", title, {"message": str(error)})), status


@pages.app_errorhandler(HTTPException)
def refuse(error: HTTPException) -> ResponseReturnValue:
    return _show(
        Page("problem.html", error.name, {"message": error.description})
    ), error.code or 500


@pages.teardown_app_request
def close_connection(_: BaseException | None) -> None:
    if "resources" in g:
        g.resources.close()


def _site() -> _Site:
    site: _Site = current_app.extensions["site"]
    return site


def _source() -> LiveSource:
    g.resources, now = ExitStack(), int(_site().config.clock.now())
    conn = g.resources.enter_context(reading(_site().config))
    return LiveSource(conn, _site().config, _site().controller.minute, now, access.is_signed_in())


def _ask(name: str, **arguments: object) -> None:
    _site().controller.api.call(name, Caller(access.acting_user(), is_admin=True), arguments)


def _show(page: Page) -> str:
    config, minute = _site().config, _site().controller.minute
    now, signed_in = config.clock.now(), access.is_signed_in()
    behind_s = now - minute.time if minute else 0
    refresh_s = max(config.clock.real_seconds(REFRESH_S), FASTEST_REFRESH_S)
    refreshes = request.method == "GET" and request.endpoint in _REFRESHED
    surroundings: dict[str, Any] = {
        "link": _link,
        "live": True,
        "signed_in": signed_in,
        "now": now,
        "csrf": access.form_token() if signed_in or request.endpoint == "pages.sign_in" else "",
        "visitor": session.get("name", ""),
    }
    return TEMPLATES.get_template("live.html").render(
        surroundings,
        title=page.title,
        content=page.render(**surroundings),
        here=(request.endpoint or "").removeprefix("pages."),
        may_look=signed_in or config.web.public,
        scored=minute and minute.time,
        behind_s=behind_s if behind_s > max(STALE_S, 10 * config.clock.speed) else 0,
        refresh_s=refresh_s if refreshes else 0,
    )


def _link(page: str, name: str | None = None, **query: Any) -> str:
    given = {key: value for key, value in query.items() if value}
    return url_for(page if page == "static" else f"pages.{page}", name=name, **given)


def _local(path: str) -> str:
    """Never another site's address, however it is spelt."""
    return path if re.fullmatch(r"/(?![/\\])[^\x00-\x1f\x7f]*", path) else "/"


def _colouring() -> str:
    colouring = request.args.get("colour", "state")
    return colouring if colouring in COLOURINGS else abort(404)


def _window(fields: Mapping[str, str], prefix: str = "") -> Window:
    return Window(*(parse_time(fields.get(prefix + edge, "")) for edge in ("start", "end")))


def _segment(key: str) -> dict[str, object]:
    found = re.fullmatch(r"(\d{1,10}) (\d{1,10}) (.+)", key) or abort(400)
    return {"start": int(found[1]), "end": int(found[2]), "node": found[3]}
