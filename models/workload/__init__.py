"""Phase II: job segments, peers, archetypes and attribution."""
