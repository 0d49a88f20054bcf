"""Finding an edit. The checker does not import this."""
