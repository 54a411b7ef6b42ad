"""Anomaly detectors behind one interface. Loading and scoring need only numpy and onnxruntime."""
