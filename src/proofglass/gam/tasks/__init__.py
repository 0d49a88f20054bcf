"""One module per command: read and check the input, solve, and store a run."""
