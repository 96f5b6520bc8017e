"""Parquet files that stay where they lie: found under a root, typed once, and read in partitions by any machine."""
