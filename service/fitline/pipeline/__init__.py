"""A whole fit, from a plan to a Model: it runs `fitting` and `inference` in turn, and describes the result."""
