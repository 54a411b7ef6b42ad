"""The real agent and controller, on a fast clock, against a simulated rack."""
