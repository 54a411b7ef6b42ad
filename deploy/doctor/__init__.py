"""Tries every link from a BMC to the pager, and names the broken ones with their cures."""
