"""Arrays in, numbers out. Knows no tables, HTTP or storage."""
