"""Explain, audit and repair models, with results that can be re-checked."""
