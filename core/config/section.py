"""What every part of the configuration is built from."""

from msgspec import Struct


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """Give each field a `Meta(description=...)`: the settings reference is made from them."""
