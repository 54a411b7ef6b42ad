"""Fits a bundle on history with no labels, by injecting faults into copies of it."""
