"""Runs and compares detectors on plain tables of signals."""
