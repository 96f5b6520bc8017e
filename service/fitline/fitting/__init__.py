"""From a request and a dataset to coefficients: the plan, the training data, passes over it, and estimators."""
