"""The rules of trade. They take the searches as an `Engine`, so the solver and the checker each bring their own."""
