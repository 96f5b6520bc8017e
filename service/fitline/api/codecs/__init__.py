"""The forms in which rows arrive and predictions leave. Worker processes import this."""
