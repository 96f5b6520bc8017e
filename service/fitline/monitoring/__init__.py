"""Watching served models: the rows that they are asked about, counted off the answer's path, and their drift."""
