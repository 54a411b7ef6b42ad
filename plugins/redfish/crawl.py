"""Fetches what discovery asks for, each resource once, and can be interrupted and taken up.

Discovery never waits for the network. It runs on what has been fetched, the links that it missed
are fetched, and it runs again. So a whole rack discovers at once, with one BMC's resources parsed
in memory at a time.
"""

import math
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from rackwatch.plugins.redfish.client import Client, Missing, parse
from rackwatch.plugins.redfish.connection import BadReply, Unreachable
from rackwatch.plugins.redfish.documents import ROOT, Json, at, items, last_step, link

T = TypeVar("T")
MAX_RESOURCES = 3000
MAX_BYTES = 32 << 20
MAX_PAGES = 100
_ANNOTATIONS = {"@odata.context", "@odata.etag", "@Redfish.Copyright"}
_ONE_AT_A_TIME = threading.Lock()


class Unfinished(Exception):
    """Time is up. Run the same work again, and it goes on from here."""


class Crawl:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._bodies: dict[str, bytes] = {}
        self._wanted: dict[str, None] = {}
        self._size = 0
        self.unread: dict[str, str] = {}  # URL to the reason
        self.may_heal = False  # some of those reasons can pass

    def run(self, work: Callable[["Crawl"], T], seconds: float = math.inf) -> T:
        """The result of `work`, once everything that it asks for has been fetched."""
        deadline = time.monotonic() + seconds
        if ROOT not in self._bodies:
            self._fetch(ROOT)
        while True:
            for url in list(self._wanted):
                self._try(url)
                del self._wanted[url]
                if time.monotonic() > deadline:
                    raise Unfinished
            with _ONE_AT_A_TIME:
                result = work(self)
                if not self._wanted:
                    return result
                del result

    def root(self) -> Json:
        return self.get(ROOT)

    def get(self, url: str) -> Json:
        """Empty if there is no such link, or the resource cannot be had, or is yet to come."""
        if url in self._bodies:
            return parse(zlib.decompress(self._bodies[url]), url)
        if len(self._bodies) + len(self.unread) + len(self._wanted) > MAX_RESOURCES:
            self.unread["the rest"] = f"anything past {MAX_RESOURCES} resources"
        elif url and url not in self.unread:
            self._wanted[sys.intern(url)] = None  # the BMCs of a rack have the same URLs
        return {}

    def follow(self, body: Json, *steps: str) -> tuple[str, Json]:
        url = link(at(body, *steps))
        return url, self.get(url)

    def members(
        self, url: str, wanted: Callable[[str], bool] = lambda _: True
    ) -> Iterator[tuple[str, Json]]:
        """A collection's members whose last step is `wanted`, each with its URL."""
        for member in self._member_links(url):
            if wanted(last_step(member)) and (body := self.get(member)):
                yield member, body

    def expanded(self, url: str) -> tuple[str, Json] | None:
        """The whole collection in one reply, if the service really gives that."""
        offer = at(self.root(), "ProtocolFeaturesSupported", "ExpandQuery")
        if not at(offer, "NoLinks") or "?" in url or len(listed := self._member_links(url)) < 2:
            return None
        query = f"{url}?$expand=." + ("($levels=1)" if at(offer, "Levels") else "")
        body, first = self.get(query), self.get(listed[0])
        if query in self._wanted:
            return query, {}  # until that is settled, ask for no more members
        inline = {link(member): member for _, member in items(body, "Members")}
        whole = all(len(inline.get(member, ())) > 1 for member in listed)
        lossless = whole and first.keys() <= inline[listed[0]].keys() | _ANNOTATIONS
        return (query, body) if lossless else None

    def _member_links(self, url: str) -> list[str]:
        pages: list[str] = []
        members: dict[str, None] = {}  # pages can repeat members
        while url and url not in pages and len(pages) < MAX_PAGES:
            pages.append(url)
            page = self.get(url)
            members |= dict.fromkeys(link(member) for _, member in items(page, "Members"))
            url = link(page.get("Members@odata.nextLink") or page.get("@odata.nextLink"))
        return list(filter(None, members))

    def _try(self, url: str) -> None:
        if self._size > MAX_BYTES:
            self.unread[url] = f"{url}, which is past {MAX_BYTES >> 20} MiB in all"
            return
        for last_try in (False, True):
            try:
                self._fetch(url)
                return
            except (BadReply, Unreachable) as error:
                lasting = isinstance(error, Missing)
                if not lasting:
                    self._client.get(ROOT)  # raises if the whole service is in trouble
                if "$expand" in url:  # we can do without
                    self._bodies[url] = zlib.compress(b"{}")
                    return
                if lasting or last_try:
                    self.unread[url] = str(error)
                    self.may_heal |= not lasting
                    return

    def _fetch(self, url: str) -> None:
        body = self._client.fetch(url)
        with _ONE_AT_A_TIME:
            parse(body, url)
            self._bodies[url] = zlib.compress(body)
        self._size += len(body)
