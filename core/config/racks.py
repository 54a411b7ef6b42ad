"""A rack's nodes and devices, and how its agent polls them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field, structs

from rackwatch.core.config.section import Section
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand, fold


class RedfishConfig(Section):
    username: Annotated[str | None, Meta(description="A read-only account.")] = None
    password_file: Annotated[Path | None, Meta(description="Holds its password.")] = None
    ca_file: Annotated[
        Path | None, Meta(description="Verify certificates by this CA, and not by their pins.")
    ] = None
    password_over_http: Annotated[
        bool | None, Meta(description="Send the password to `http://` addresses too.")
    ] = None
    old_ciphers: Annotated[
        str | None, Meta(description="A hostlist of the devices that need TLS 1.0 or weak ciphers.")
    ] = None
    signals: Annotated[
        dict[str, str | None] | None,
        Meta(description="Signal to a sensor's name or `URL#/pointer`, or to null to drop it."),
    ] = None

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password_file is None):
            raise ValueError("username and password_file go together: give both, or neither")
        for signal in self.signals or ():
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", signal):
                raise ValueError(f"{signal!r} is not a signal name: write it like coolant_temp_c")
        _nodes_of(self.old_ciphers or "")

    def over(self, defaults: "RedfishConfig") -> "RedfishConfig":
        """These settings, with `defaults` for each one that is not given."""
        given = {name: value for name, value in structs.asdict(self).items() if value is not None}
        return structs.replace(defaults, **given)


class SnmpConfig(Section):
    community_file: Annotated[Path | None, Meta(description="Holds the v2c community.")] = None
    username: Annotated[str | None, Meta(description="The v3 user.")] = None
    auth_password_file: Annotated[
        Path | None, Meta(description="Holds the v3 authentication passphrase.")
    ] = None
    auth_protocol: Annotated[
        Literal["md5", "sha", "sha224", "sha256", "sha384", "sha512"],
        Meta(description="The v3 authentication protocol."),
    ] = "sha"
    privacy_password_file: Annotated[
        Path | None, Meta(description="Holds the v3 privacy passphrase.")
    ] = None
    privacy_protocol: Annotated[
        Literal["des", "aes", "aes192", "aes256"], Meta(description="The v3 privacy protocol.")
    ] = "aes"
    context: Annotated[str, Meta(description="The v3 context name.")] = ""

    def __post_init__(self) -> None:
        if (self.community_file is None) == (self.username is None):
            raise ValueError("give either community_file (v2c) or username (v3)")
        if self.privacy_password_file and not self.auth_password_file:
            raise ValueError("privacy needs authentication: give auth_password_file too")


class PduConfig(Section):
    address: Annotated[
        str, Meta(description="`https://HOST`, the URL of one Redfish sensor, or `snmp://HOST`.")
    ]
    outlets: Annotated[
        dict[str | int, str], Meta(description="Outlet, as `probe` names it, to the node it feeds.")
    ] = {}
    redfish: Annotated[
        RedfishConfig, Meta(description="Its account. A PDU is never sent the BMCs' password.")
    ] = field(default_factory=RedfishConfig)
    snmp: Annotated[SnmpConfig | None, Meta(description="Replaces `agent.snmp`.")] = None

    def __post_init__(self) -> None:
        check_address(self.address, ("https", "http", "snmp"))

    @property
    def speaks_snmp(self) -> bool:
        return urlsplit(self.address).scheme == "snmp"


class AgentConfig(Section):
    sample_interval_s: Annotated[
        float, Meta(ge=5, le=60, description="How often each device's sensors are read.")
    ] = 15
    request_timeout_s: Annotated[
        float, Meta(gt=0, le=120, description="The deadline for a whole reply from a device.")
    ] = 30
    spool_days: Annotated[
        float, Meta(gt=0, le=90, description="How much is kept while the controller is away.")
    ] = 7
    spool_max_mb: Annotated[
        float, Meta(gt=0, description="The spool's size on disk, at most, for each rack.")
    ] = 512
    redfish: Annotated[RedfishConfig, Meta(description="How to read every BMC.")] = field(
        default_factory=RedfishConfig
    )
    snmp: Annotated[SnmpConfig | None, Meta(description="How to read every SNMP PDU.")] = None


class RackConfig(Section):
    nodes: Annotated[str, Meta(description="The rack's nodes, as a hostlist.")]
    bmc: Annotated[
        str | dict[str, str],
        Meta(
            description="Each BMC's address, or hostlist to address. `{node}` is the node's name."
        ),
    ] = ""
    redfish: Annotated[
        RedfishConfig, Meta(description="What differs from `agent.redfish` in this rack.")
    ] = field(default_factory=RedfishConfig)
    pdus: Annotated[
        dict[str, PduConfig], Meta(description="Every feed of the rack, by a name of your choice.")
    ] = {}
    sources: Annotated[
        dict[str, dict[str, Any] | None],
        Meta(description="Further sources of signals, by name, each with its options."),
    ] = {}

    def __post_init__(self) -> None:
        nodes = set(_nodes_of(self.nodes))
        if not nodes:
            raise ValueError("nodes is empty: give a hostlist such as c[01-16]")
        if not self.bmc and not self.sources:
            raise ValueError('bmc is missing: give an address such as "https://{node}-bmc"')
        read: set[str] = set()
        for hostlist, pattern in self._bmc_patterns.items():
            read.update(its := _nodes_of(hostlist))
            for node in its[:1]:
                check_address(pattern.replace("{node}", node), ("https", "http"))
        fed = {node for pdu in self.pdus.values() for node in pdu.outlets.values()}
        if strangers := (fed | read) - nodes:
            raise ValueError(f"{fold(strangers)} is not in this rack: add it to nodes")
        if not self.sources and (unread := nodes - read):
            raise ValueError(f"{fold(unread)} has no BMC: add its address to bmc")

    @property
    def node_names(self) -> tuple[str, ...]:
        return expand(self.nodes)

    @property
    def bmc_addresses(self) -> dict[str, str]:
        """By node. Where hostlists overlap, the later one wins."""
        return {
            node: pattern.replace("{node}", node)
            for hostlist, pattern in self._bmc_patterns.items()
            for node in _nodes_of(hostlist)
        }

    @property
    def _bmc_patterns(self) -> dict[str, str]:
        if isinstance(self.bmc, dict):
            return self.bmc
        return {self.nodes: self.bmc} if self.bmc else {}


def check_address(address: str, schemes: tuple[str, ...]) -> None:
    if "@" in address:  # not quoted back, since it may hold a password
        raise ValueError("an address may not hold credentials: give them in a file")
    if "{" in address:
        raise ValueError(f"{address!r} has an unknown placeholder: only {{node}} is filled in")
    try:
        parts = urlsplit(address)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", address):
        forms = " or ".join(f"{scheme}://HOST" for scheme in schemes)
        raise ValueError(f"{address!r} is not an address: write it as {forms}, with :PORT if any")


def _nodes_of(hostlist: str) -> tuple[str, ...]:
    try:
        return expand(hostlist)
    except InputError as error:
        raise ValueError(str(error)) from None
