"""glum's logistic and Poisson regressions of y on all other columns, as scripts.py asks for them."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from glum import GeneralizedLinearRegressor

names = Path("columns.txt").read_text().split()
table = np.fromfile("table.f64").reshape(len(names), -1)
features, target = np.delete(table, names.index("y"), axis=0).T, table[names.index("y")]

for line in sys.stdin:
    family, *is_exact = line.split()
    start = time.perf_counter()
    model = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-10 if is_exact else None)
    model.fit(features, target)
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "answer": [model.intercept_, *model.coef_]}), flush=True)
