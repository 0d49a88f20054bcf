"""From each command's evidence to its findings, for the run and for the checker alike."""
