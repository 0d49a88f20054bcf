"""The claims and tables that all audits share."""
