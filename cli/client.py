"""Asks the running controller to do something, since it alone writes to the database."""

from typing import Any

from rackwatch.controller.local_socket import send_request
from rackwatch.core.config.site import Config


def ask(config: Config, name: str, /, **arguments: Any) -> Any:
    return send_request(config, name, arguments)
