"""Messages between an agent and the controller: MessagePack, one frame, DEALER to ROUTER."""

import msgspec
from msgspec import Struct

from rackwatch.core.alerts import BlindSpot
from rackwatch.core.errors import RackwatchError

WIRE_VERSION = 1
MAX_MESSAGE_BYTES = 4 << 20
STATISTICS = ("mean", "min", "max", "count")


class WireError(RackwatchError):
    """A message that is malformed, too large or from another version."""


class RackMinute(Struct, frozen=True, kw_only=True, tag=True):
    """One rack's summary of the minute that ends at `time`."""

    version: int = WIRE_VERSION
    rack: str
    time: int
    nodes: tuple[str, ...]
    signals: tuple[str, ...]
    # Little-endian float32, laid out [statistic][node][signal]; NaN where there was no sample.
    statistics: bytes
    pdu_power_w: dict[str, float | None] = {}  # every configured feed; None when it gave nothing
    failed_parts: dict[str, tuple[str, ...]] = {}  # by node: parts gone Critical since enrolment
    firmware: dict[str, str] = {}
    models: dict[str, str] = {}  # by node: the make and model, which is its default type
    blind_spots: tuple[BlindSpot, ...] = ()


class Heartbeat(Struct, frozen=True, kw_only=True, tag=True):
    """Sent by the agent, and answered in kind, so that each end knows the other's clock."""

    version: int = WIRE_VERSION
    rack: str
    time: float
    instance: str = ""  # differs between two agents started for one rack
    spooled: int = 0
    dropped: int = 0


class Receipt(Struct, frozen=True, kw_only=True, tag=True):
    """The minute at `time` is committed, or else `refusal` says why not."""

    version: int = WIRE_VERSION
    time: int
    refusal: str = ""


Message = RackMinute | Heartbeat | Receipt
encode = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(Message)


def decode(frame: bytes) -> Message:
    if len(frame) > MAX_MESSAGE_BYTES:
        raise WireError(f"a message of {len(frame):,} bytes is over the limit")
    try:
        message: Message = _decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WireError(f"malformed message: {error}") from None
    if message.version != WIRE_VERSION:
        raise WireError(f"wire version {message.version} is unknown: upgrade the older end")
    if isinstance(message, RackMinute):
        cells = len(STATISTICS) * len(message.nodes) * len(message.signals)
        if len(message.statistics) != 4 * cells:
            raise WireError("malformed message: its statistics do not fit its nodes and signals")
    return message
