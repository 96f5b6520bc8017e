"""From all the cells of a column to its type and format, and where the data ends."""
