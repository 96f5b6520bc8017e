"""Requests, results and errors, declared once for the server, the client and the library."""
