"""How long the controller waits."""

from rackwatch.core.clock import Clock
from rackwatch.core.times import MINUTE

STALL_S = 10  # real seconds for which a process on a loaded machine may get nothing done


def slack(clock: Clock) -> float:
    """What a fast clock adds to each allowance, lest a stall look like an outage. Else zero."""
    return STALL_S * max(clock.speed - 1, 0)


def lag_limit(clock: Clock) -> float:
    """A minute older than this is history: it is stored, and never scored or paged for."""
    return 10 * MINUTE + 6 * slack(clock)


def lead_limit(clock: Clock) -> float:
    """A minute further ahead than this has a wrong clock's stamp."""
    return 2 * MINUTE + slack(clock)


def last_minute(now: float) -> int:
    return int(now // MINUTE) * MINUTE
