"""Phase IV: episodes, their features, and the model that sets their tier."""
