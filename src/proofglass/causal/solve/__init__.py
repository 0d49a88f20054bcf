"""From inputs to evidence. The checker does not import this."""
