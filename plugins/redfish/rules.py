"""Loads rules.yaml, and says which rule a sensor's name fits."""

import re
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

import msgspec
import yaml
from msgspec import Struct

# Where a sensor is read, from the most trusted to the least.
Origin = Literal["legacy", "sensor", "summary", "subsystem", "oem", "report", "processor"]
# Whether its chassis is the whole node, a part of it, or shared with other nodes.
Place = Literal["own", "part", "shared"]

_GLUED = re.compile(r"(cpu|gpu|fan|temperatures?|temp|inlet|outlet|power|pwr)")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")


class _Data(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Rule(_Data, frozen=True):
    needs: str = ""
    unless: str = ""
    words: frozenset[str] = frozenset()
    unknown_words: bool = False
    any_name: bool = False
    contexts: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    places: tuple[Place, ...] = ()
    guess: bool = False
    hottest: bool = False
    first: bool = False


class SignalRules(_Data, frozen=True):
    unit: str
    range: tuple[float, float]
    rules: tuple[Rule, ...]
    combine: Literal["one", "each", "sum", "mean"] = "one"
    part: str = ""
    limit: str = ""
    words: frozenset[str] = frozenset()
    places: tuple[Place, ...] = ("own", "part")
    not_contexts: tuple[str, ...] = ()
    stands_in_for_gpus: bool = False


class OemField(_Data, frozen=True):
    pointer: str
    unit: str
    name: str = ""
    scale: float = 1


class Rules(_Data, frozen=True):
    spellings: tuple[tuple[str, str], ...]
    filler: frozenset[str]
    foreign: frozenset[str]
    units: tuple[tuple[str, str], ...]
    signals: dict[str, SignalRules]
    oem_fields: tuple[OemField, ...]
    oem_links: tuple[str, ...]
    oem_health: tuple[str, ...]
    report_labels: tuple[str, ...]
    report_scales: tuple[tuple[str, float], ...]
    helper_systems: str
    part_chassis: tuple[str, ...]
    shared_chassis: tuple[str, ...]
    dull_sensors: str
    dull_reports: str


RULES_TEXT = files(__package__).joinpath("rules.yaml").read_text()
RULES = msgspec.convert(yaml.safe_load(RULES_TEXT), Rules)


@lru_cache(maxsize=4096)
def respell(name: str) -> str:
    """`02-CPU 1 PkgTmp` becomes `cpu 1 package temp`."""
    words = " ".join(_GLUED.sub(r" \1 ", " ".join(_WORDS.findall(name)).lower()).split())
    for spelling, pattern in RULES.spellings:
        words = whole_words(pattern).sub(spelling, words)
    return words


@cache
def whole_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b({pattern})\b")


def telling_words(words: str) -> set[str]:
    return {word for word in words.split() if not word.isdigit()} - RULES.filler


def unit_from_name(name: str) -> str:
    words = respell(name)
    return next((unit for unit, pattern in RULES.units if whole_words(pattern).search(words)), "")


def name_fits(words: str, signal: SignalRules, rule: Rule) -> bool:
    if rule.needs and not re.search(rule.needs, words):
        return False
    if rule.unless and re.search(rule.unless, words):
        return False
    others = telling_words(words) - signal.words - rule.words
    return rule.any_name or not (others & RULES.foreign if rule.unknown_words else others)
