"""The reports' sections, and the page of features."""
