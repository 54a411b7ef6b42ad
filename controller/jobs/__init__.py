"""Job context: which job ran where, and what its owner should be told."""
