"""Recordings, the simulator, the emulated rack, the demo and benchmarks."""
