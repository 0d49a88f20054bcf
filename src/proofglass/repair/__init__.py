"""Change a model so that it behaves, and write a patch."""
