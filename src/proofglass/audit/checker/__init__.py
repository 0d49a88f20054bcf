"""What the audits' checkers share."""
