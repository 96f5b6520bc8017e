"""The service's own reader, fit and predictor, called in this process: `fitline.fit` and `fitline.load`."""
