"""Bytes in, typed columns out, and back."""
