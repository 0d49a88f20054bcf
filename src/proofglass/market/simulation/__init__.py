"""The market over time, with sellers who leave when they are underpaid."""
