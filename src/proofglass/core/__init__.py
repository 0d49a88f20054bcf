"""What every method stands on: claims, the run folder, tables, statistics and errors."""
