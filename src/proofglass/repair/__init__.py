"""Methods that change a model so that it behaves. Each writes a patch, and leaves the original alone."""
