"""The types and the statistics that all audits share."""
