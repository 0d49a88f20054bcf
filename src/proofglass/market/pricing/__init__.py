"""What data should cost: purchases, willingness to pay and best prices, in whole cents."""
