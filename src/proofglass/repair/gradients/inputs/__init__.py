"""Reading networks, specs and their data."""
