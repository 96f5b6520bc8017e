"""Linear algebra on tiles of the design and on their cross-products, in float64 and in double-double."""
