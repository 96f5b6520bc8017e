"""A whole fit, from a plan to a model: it runs `fitting` and `inference` in turn, and describes the result."""
