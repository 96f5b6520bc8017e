"""Absorbed effects: each row's levels, and passes over the design less its regression on them."""
