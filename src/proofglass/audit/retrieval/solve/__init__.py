"""Asking every arm of a retrieval audit."""
