"""Where a Redfish service is. No link or redirect can lead anywhere else."""

from typing import Self
from urllib.parse import quote, urlsplit

from msgspec import Struct


class Address(Struct, frozen=True):
    scheme: str
    host: str
    port: int
    prefix: str  # the path before /redfish/v1, for a BMC behind a gateway

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        prefix = parts.path.rstrip("/").partition("/redfish/v1")[0].removesuffix("/redfish")
        return cls(parts.scheme, parts.hostname or "", port, prefix)

    @property
    def netloc(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (
            host if self.port == (443 if self.scheme == "https" else 80) else f"{host}:{self.port}"
        )

    @property
    def file_name(self) -> str:
        return quote(f"{self.netloc}{self.prefix}", safe=":")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.netloc}{self.prefix}"

    def target(self, link: str) -> str | None:
        """What to request for `link`, or None if it leads to another host, port or scheme."""
        try:
            parts = urlsplit(link)
            other = Address.parse(link) if parts.netloc else self
        except ValueError:
            return None
        if (other.scheme, other.host, other.port) != (self.scheme, self.host, self.port):
            return None
        path = "/" + parts.path.lstrip("/")
        if not path.startswith(f"{self.prefix}/"):
            path = self.prefix + path
        if parts.query:
            path += f"?{parts.query}"
        return quote(path, safe="/%?=&$()*:,;+@!'~")


def resource_in(url: str) -> str:
    """The one resource that an address names, such as a System or a Sensor; else empty."""
    rest = urlsplit(url).path.partition("/redfish/v1")[2]
    return f"/redfish/v1{rest}" if rest.strip("/") else ""
