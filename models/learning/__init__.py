"""Learning machinery that knows nothing of clusters: trees, small networks and their ONNX form."""
