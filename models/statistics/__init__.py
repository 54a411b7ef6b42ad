"""Phase I: rules and statistical detectors."""
