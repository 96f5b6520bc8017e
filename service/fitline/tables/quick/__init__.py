"""The fast path for the tables that applications send: well-typed JSON and Arrow, and a row or two of plain CSV.

It gives what the general reader would, or declines. It refuses nothing, so every failure has one explanation.
"""
