"""Reading graphs, tables, images and stored models. The checker reads them the same way."""
