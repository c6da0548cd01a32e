"""Site installation: the modulefile, `hpcval doctor` and the built-in example."""
