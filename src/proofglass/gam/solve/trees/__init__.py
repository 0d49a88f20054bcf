"""The mathematics of a sum of trees of any depth."""
