"""Reading what the user brought: models, scorecards, tables, domains and rules."""
