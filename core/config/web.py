"""The web page and metrics."""

from rackwatch.core.config.section import Section


class WebConfig(Section):
    pass
