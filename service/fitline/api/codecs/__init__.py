"""The forms in which rows arrive and predictions leave. Worker processes import these files, so none needs FastAPI."""
