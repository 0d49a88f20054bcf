"""Additive models from other libraries and files."""
