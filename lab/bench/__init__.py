"""Benchmarks. Each module's `run(large)` yields rows for `rackwatch bench NAME`."""
