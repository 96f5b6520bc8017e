"""Fits as jobs: the runner of the queue, and the Dask engine."""
