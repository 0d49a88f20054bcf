"""The search for suffixes, and trying them."""
