"""Questions, corpora and retrievers."""
