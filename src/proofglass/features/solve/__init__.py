"""From a model, dictionaries and texts to evidence."""
