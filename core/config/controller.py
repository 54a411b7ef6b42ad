"""The controller's address, timing and storage."""

import re
from typing import Annotated

from msgspec import Meta

from rackwatch.core.config.section import Section


class ControllerConfig(Section):
    address: Annotated[
        str, Meta(description="Where agents reach the controller, as `tcp://HOST:PORT`.")
    ] = "tcp://127.0.0.1:7470"
    listen: Annotated[
        str | None,
        Meta(description="Where the controller listens, if not at `address`: `tcp://*:7470`."),
    ] = None
    admin_group: Annotated[
        str,
        Meta(description="The Unix group that, like root, may read the database and change state."),
    ] = "rackwatch"
    grace_s: Annotated[
        int, Meta(ge=1, le=300, description="How long a minute waits for a late rack.")
    ] = 20
    silent_after_min: Annotated[
        int,
        Meta(ge=1, description="Minutes missed in a row before an agent is reported as silent."),
    ] = 3
    retrain: Annotated[
        bool, Meta(description="Train new models from the stored history, on a schedule.")
    ] = True
    keep_detail_days: Annotated[
        int,
        Meta(ge=0, description="Days for which each minute's minimum and maximum are kept."),
    ] = 2
    keep_telemetry_days: Annotated[
        int, Meta(ge=1, description="Days for which minute means and jobs are kept.")
    ] = 90
    keep_alerts_days: Annotated[
        int, Meta(ge=1, description="Days for which recovered alerts are kept.")
    ] = 400

    def __post_init__(self) -> None:
        for name, address in (("address", self.address), ("listen", self.listen or self.address)):
            found = re.fullmatch(r"tcp://(\*|[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", address)
            if not found or not 0 < int(found[2]) < 65536:
                raise ValueError(f"{name} is {address!r}: write it as tcp://HOST:7470")
        if "*" in self.address:
            raise ValueError("agents cannot connect to `*`: name a host here, and use `listen`")
        if self.keep_alerts_days < self.keep_telemetry_days:
            raise ValueError(
                "keep_alerts_days is less than keep_telemetry_days: raise it, "
                "so that stored history keeps its alerts"
            )
