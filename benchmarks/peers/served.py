"""What the peers' servers read from their arguments: PORT COEFFICIENTS RUNTIME."""

import json
import sys

import numpy as np

PORT, COEFFICIENTS, RUNTIME = int(sys.argv[1]), np.array(json.loads(sys.argv[2])), sys.argv[3]
INTERCEPT, SLOPES = COEFFICIENTS[0], COEFFICIENTS[1:]

if RUNTIME == "scikit-learn":
    from sklearn.linear_model import LinearRegression

    model = LinearRegression()
    model.intercept_, model.coef_ = INTERCEPT, SLOPES
    predict = model.predict
else:

    def predict(features):
        return features @ SLOPES + INTERCEPT
