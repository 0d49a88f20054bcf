"""Asking models and judges."""
