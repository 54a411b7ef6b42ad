"""The rack agent: polls devices, sums up each minute, spools it and sends it."""
