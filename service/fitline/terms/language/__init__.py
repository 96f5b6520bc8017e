"""The expressions that terms and `where` are written in: parsed into a tree of data, and never run as code."""
