"""Where alerts go."""

from rackwatch.core.config.section import Section


class SyslogConfig(Section):
    address: str = "unix:///dev/log"


class PagingConfig(Section):
    pass
