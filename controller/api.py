"""Requests to the running controller. They come from any thread, and run on the writing one."""

import logging
import os
import queue
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import msgspec

from rackwatch.core.errors import InputError, RackwatchError

log = logging.getLogger(__name__)
TIMEOUT_S = 30


@dataclass(frozen=True)
class Caller:
    user: str
    is_admin: bool
    uid: int | None = None  # None for the web page


# Takes the caller and the arguments, and gives anything that msgspec can write as JSON.
Handler = Callable[[Caller, dict[str, Any]], Any]
_Waiting = tuple[str, Caller, dict[str, Any], Future[Any]]


@dataclass(frozen=True)
class Public:
    """Marks a handler that any local user may call. All others are for admins alone."""

    handler: Handler
    writes: bool = True  # else it runs on the caller's thread, with a connection of its own

    def __call__(self, caller: Caller, arguments: dict[str, Any]) -> Any:
        return self.handler(caller, arguments)


class Api:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        self._waiting: queue.SimpleQueue[_Waiting] = queue.SimpleQueue()
        self.wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)  # for the loop to poll

    def add(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers.update(handlers)

    def call(self, name: str, caller: Caller, arguments: dict[str, Any]) -> Any:
        """Wait for the writing thread to run and commit a request. Raises RackwatchError."""
        if name not in self._handlers:
            raise InputError(f"the controller knows no request {name!r}: restart it to upgrade it")
        handler = self._handlers[name]
        if not (caller.is_admin or isinstance(handler, Public)):
            raise RackwatchError("only root and the admin group may do that")
        if isinstance(handler, Public) and not handler.writes:
            try:
                return msgspec.to_builtins(handler(caller, arguments))
            except Exception as error:
                raise _explain(name, error) from None
        answer: Future[Any] = Future()
        self._waiting.put((name, caller, arguments, answer))
        os.eventfd_write(self.wakeup, 1)
        try:
            return answer.result(TIMEOUT_S)
        except TimeoutError:
            if answer.cancel():
                raise RackwatchError("the controller is busy, and did nothing: try again") from None
            return answer.result()

    def serve(self, transaction: Callable[[], AbstractContextManager[Any]]) -> None:
        """Run the requests that are waiting now, each in a transaction of its own."""
        os.eventfd_write(self.wakeup, 1)
        os.eventfd_read(self.wakeup)
        for _ in range(self._waiting.qsize()):
            name, caller, arguments, answer = self._waiting.get()
            if not answer.set_running_or_notify_cancel():
                continue
            try:
                with transaction():
                    result = msgspec.to_builtins(self._handlers[name](caller, arguments))
            except Exception as error:  # no request may stop the monitoring
                answer.set_exception(_explain(name, error))
            else:
                answer.set_result(result)

    def close(self) -> None:
        self._handlers.clear()
        os.close(self.wakeup)


def _explain(name: str, error: Exception) -> RackwatchError:
    if isinstance(error, RackwatchError):
        return error
    if isinstance(error, msgspec.ValidationError):
        return InputError(f"{name}: {error}")
    log.error("the request %s failed", name, exc_info=not isinstance(error, sqlite3.Error))
    return RackwatchError(f"{name} failed in the controller: {error!r}")
