"""Reading the user's texts and model."""
