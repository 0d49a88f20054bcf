"""What data is worth to a model: scores, and their test against retraining."""
