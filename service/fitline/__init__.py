"""Linear regression as a REST service."""
