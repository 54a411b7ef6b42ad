"""A page, and its rendering. Where links lead is the caller's business."""

from dataclasses import dataclass
from typing import Any

import jinja2

from rackwatch.controller.web import charts, words
from rackwatch.core.alerts import Kind, Tier
from rackwatch.core.errors import RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.core.times import format_duration, format_time


class NotFoundError(RackwatchError):
    """No such alert, node, rack or job."""


@dataclass(frozen=True)
class Page:
    template: str
    title: str
    context: dict[str, Any]

    def render(self, **surroundings: Any) -> str:
        """`surroundings` has `link(page, name, **query)`, which gives an address or None."""
        template = TEMPLATES.get_template(self.template)
        return template.render({"title": self.title, **surroundings, **self.context})


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rackwatch.controller.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "counted": words.counted,
    "duration": format_duration,
    "fold": fold,
    "iso": format_time,
    "lanes": charts.lanes,
    "moment": words.moment,
    "phrase": words.phrase,
    "reading": words.reading,
    "signal_name": words.signal_name,
    "unit_name": words.unit_name,
}
TEMPLATES.globals |= {"Kind": Kind, "Tier": Tier}
