"""The routes, a file for each resource. Each parses, calls one operation, and answers."""
