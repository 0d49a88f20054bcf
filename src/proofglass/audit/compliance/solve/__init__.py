"""Asking both sides of every condition, and planting a gap."""
