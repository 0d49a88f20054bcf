"""Constraints, and what the real model does under them. The solver and the checker share these."""
