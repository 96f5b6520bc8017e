"""What a fit says beyond its estimates: covariances, tests and diagnostics."""
