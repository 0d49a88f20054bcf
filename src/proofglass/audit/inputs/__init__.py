"""What every audit reads: items, labels, validations, models and earlier runs."""
