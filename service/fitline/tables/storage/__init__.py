"""A dataset's Arrow file, and the summary of its columns."""
