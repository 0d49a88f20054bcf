"""Report sections of `market`."""
