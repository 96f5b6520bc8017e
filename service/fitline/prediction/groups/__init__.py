"""A model with a fit for each group of rows: what it stores, how it predicts, and each group as a model of its own."""
