"""From each command's evidence to its claims, tables, sections and warnings."""
