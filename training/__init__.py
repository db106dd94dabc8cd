"""Training and export: the only importer of torch."""
