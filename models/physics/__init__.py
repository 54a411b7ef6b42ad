"""Phase III: power and thermal models, and the constraints between readings."""
