"""The types and pure definitions that all rooms share. The checker takes them on trust."""
