"""The services' only source of time, so that the demo and tests can run them fast."""

import time

from msgspec import Struct


class Clock(Struct, frozen=True, forbid_unknown_fields=True):
    """Agrees with the wall clock at `origin`, and runs `speed` times as fast from there."""

    speed: float = 1.0
    origin: float = 0.0

    def now(self) -> float:
        return self.origin + (time.time() - self.origin) * self.speed

    def real_seconds(self, seconds: float) -> float:
        """How long to really wait for `seconds` of this clock to pass."""
        return max(seconds, 0.0) / self.speed
