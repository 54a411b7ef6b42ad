"""Fetches what discovery asks for, each resource once, and can be interrupted and taken up."""

import math
import time
from collections.abc import Callable, Iterator

from rackwatch.plugins.redfish.client import Client, Missing, parse
from rackwatch.plugins.redfish.connection import BadReply, Unreachable
from rackwatch.plugins.redfish.documents import ROOT, Json, at, items, last_step, link

MAX_RESOURCES = 3000
MAX_BYTES = 32 << 20
MAX_PAGES = 100


class Unfinished(Exception):
    """Time is up. Run the same discovery again, and it goes on from here."""


class Crawl:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._bodies: dict[str, bytes] = {}
        self._size = 0
        self.deadline = math.inf  # on the monotonic clock
        self.unread: dict[str, str] = {}  # URL to the reason
        self.may_heal = False  # some of those reasons can pass

    def root(self) -> Json:
        if ROOT not in self._bodies:
            self._fetch(ROOT)
        return parse(self._bodies[ROOT], ROOT)

    def get(self, url: str) -> Json:
        """Empty if there is no such link, or the resource cannot be had."""
        if url and url not in self._bodies and url not in self.unread:
            self._try(url)
        return parse(self._bodies[url], url) if url in self._bodies else {}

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
        body = self.get(query)
        self.unread.pop(query, None)
        self._bodies.setdefault(query, b"{}")
        inline = {link(member): member for _, member in items(body, "Members")}
        whole = all(len(inline.get(member, ())) > 1 for member in listed)
        if whole and all(self.get(m).keys() <= inline[m].keys() | _ANNOTATIONS for m in listed[:1]):
            return query, body
        return None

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
        if len(self._bodies) + len(self.unread) > MAX_RESOURCES or self._size > MAX_BYTES:
            self.unread["the rest"] = f"past {MAX_RESOURCES} resources or {MAX_BYTES >> 20} MiB"
            return
        if time.monotonic() > self.deadline:
            raise Unfinished
        for last_try in (False, True):
            try:
                self._fetch(url)
                return
            except Missing as error:
                self.unread[url] = str(error)
                return
            except (BadReply, Unreachable) as error:
                self._client.get(ROOT)  # raises if the whole service is in trouble
                if last_try:
                    self.unread[url] = str(error)
                    self.may_heal = True

    def _fetch(self, url: str) -> None:
        body = self._client.fetch(url)
        parse(body, url)
        self._bodies[url] = body  # as bytes, which take a fifth of the memory
        self._size += len(body)


_ANNOTATIONS = {"@odata.context", "@odata.etag", "@Redfish.Copyright"}
