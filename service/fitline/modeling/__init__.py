"""Terms, the design, the fit pipeline, and the Model with its predictions."""
