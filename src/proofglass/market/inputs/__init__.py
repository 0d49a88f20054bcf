"""Reading examples, markets, quotes and earlier runs."""
