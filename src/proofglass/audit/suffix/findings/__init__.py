"""What a suffix audit, or a replay of its breaches, shows."""
