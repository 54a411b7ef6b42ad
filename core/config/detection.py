"""Detection settings."""

from rackwatch.core.config.section import Section


class DetectionConfig(Section):
    pass
