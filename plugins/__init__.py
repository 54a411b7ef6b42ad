"""Everything that speaks to an outside system."""
