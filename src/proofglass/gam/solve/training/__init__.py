"""Fitting additive models."""
