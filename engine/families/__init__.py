"""Model families, one package each, behind the interface in `hpcval.engine.family`."""
