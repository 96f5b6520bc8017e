"""A model's report: one page of plots, whose size does not depend on the number of rows."""
