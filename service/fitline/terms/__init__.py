"""What a model is made of: terms as data, their grammar, and the design that lays them out as columns."""
