"""What fusion knows of an episode so far. No feature carries a unit or the name of a check, so a
model carries over to other sites, and to kinds of fault that it was never shown."""

import math
from collections import Counter

from rackwatch.models.fusion.episodes import Episode, Episodes
from rackwatch.models.phases import Phases

PHASES = ("I", "II", "III")
_TOP_SCORE = 6.0


class Context:
    """The other episodes of this minute, counted once."""

    def __init__(self, episodes: Episodes, phases: Phases) -> None:
        self._episodes, self._phases = episodes, phases
        self._together: Counter[tuple[str, str, int]] = Counter()
        for episode in episodes:
            if episode.firing and not episode.check.of_rack:
                self._together.update(self._places(episode))

    def features(self, episode: Episode) -> tuple[float, ...]:
        """In the order of `fusion.model.FEATURES`."""
        time, layout = self._phases.frame.time, self._phases.layout
        site_weak = self._episodes.weak_count(episode.check_name, time)
        return (
            episode.evidence,
            min(episode.score, _TOP_SCORE),
            episode.score_minutes / episode.minutes,
            episode.hit_minutes / episode.minutes,
            self._episodes.weak_count(f"{episode.check_name} {episode.subject}", time),
            site_weak / max(layout.size, 20),
            *((math.nan,) * 10 if episode.check.of_rack else self._of_node(episode)),
        )

    def _of_node(self, episode: Episode) -> tuple[float, ...]:
        phases, layout = self._phases, self._phases.layout
        row = episode.row(layout)
        others = [other for other in self._episodes.on(episode.subject) if other is not episode]
        fleet, rack, job = (self._together[key] - episode.firing for key in self._places(episode))
        peers = int(phases.allocation.main_width[row]) - 1
        return (
            *phase_scores(others),
            float(phases.screening.rank[row]),
            float(phases.screening.excess[row]),
            rack / float(layout.rack_sizes[layout.rack_of[row]]),
            fleet / layout.size,
            job / peers if peers > 0 else 0.0,
            min(float(phases.segments.age_min[row]) - episode.minutes, 30),
            float(phases.allocation.job_count[row] > 1),
        )

    def _places(self, episode: Episode) -> list[tuple[str, str, int]]:
        layout, name = self._phases.layout, episode.check_name
        row = episode.row(layout)
        return [
            (name, "fleet", 0),
            (name, "rack", int(layout.rack_of[row])),
            (name, "job", int(self._phases.allocation.main_key[row])),
        ]


def phase_scores(episodes: list[Episode]) -> tuple[float, float, float]:
    best = dict.fromkeys(PHASES, 0.0)
    for episode in episodes:
        best[episode.check.phase] = max(best[episode.check.phase], min(episode.score, _TOP_SCORE))
    return best["I"], best["II"], best["III"]
