"""Reading the user's texts, dictionaries and model."""
