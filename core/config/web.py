"""The web page and metrics."""

from typing import Annotated

from msgspec import Meta

from rackwatch.core.config.section import Section


class WebConfig(Section):
    enabled: Annotated[bool, Meta(description="Serve the web page and `/metrics`.")] = True
    host: Annotated[
        str,
        Meta(
            min_length=1,
            description="The address to listen on. The page speaks plain HTTP, so reach it "
            "through an SSH tunnel or a TLS proxy rather than changing this.",
        ),
    ] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535, description="The port to listen on.")] = 7471
    hostnames: Annotated[
        tuple[str, ...],
        Meta(description="Names that the page is reached by, besides this machine's own."),
    ] = ()
    public: Annotated[
        bool,
        Meta(
            description="Show the room and the alerts without the token, as on a wall display. "
            "Jobs, users and every action still need it."
        ),
    ] = False

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
