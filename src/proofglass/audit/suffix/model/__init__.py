"""Policies, attempts, their grades, and the division of the budget."""
