"""The searches behind prices and purchases, and the scores and retrainings behind values."""
