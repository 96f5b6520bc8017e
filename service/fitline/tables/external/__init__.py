"""Parquet files that stay where they lie: found under a root, typed once, and then read in pieces by any machine."""
