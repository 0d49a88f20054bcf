"""From a study to evidence."""
