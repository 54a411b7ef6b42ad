"""The `rackwatch` command: argument parsing and printing only."""
