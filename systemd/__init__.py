"""The units and the pager rule, as package data for `rackwatch install`."""
