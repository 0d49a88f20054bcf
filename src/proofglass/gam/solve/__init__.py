"""The mathematics. Nothing here prints or touches files, and the checker uses none of it."""
