"""The graph, the fitted model and what they mean. The solver and the checker share these definitions."""
