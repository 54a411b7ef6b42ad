"""The shared vocabulary. Imports nothing else of ours, and never numpy."""
