"""In-band metrics from a Prometheus server, as signals."""
