"""The evidence of each command, and the scorer that steering learns."""
