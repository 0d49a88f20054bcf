"""The reports' sections."""
