"""Where job context comes from."""

from rackwatch.core.config.section import Section


class SlurmConfig(Section):
    source: str = "auto"
