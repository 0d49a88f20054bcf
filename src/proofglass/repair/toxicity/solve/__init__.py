"""From a model and texts to the evidence of a repair or a study."""
