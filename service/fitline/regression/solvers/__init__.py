"""Coefficients from moments: a file or folder for each method."""
