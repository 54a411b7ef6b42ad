"""From episodes to alerts: opening, grouping and closing."""
