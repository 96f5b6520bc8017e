"""pyfixest's regression with three sets of effects, by its LSMR solver, as scripts.py asks for it. Singletons stay."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyfixest

names = Path("columns.txt").read_text().split()
table = pd.DataFrame(dict(zip(names, np.fromfile("table.f64").reshape(len(names), -1), strict=True)))
table = table.astype(dict.fromkeys(["worker", "firm", "year"], "int64"))
FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 | worker + firm + year"
LEAN = {"fixef_rm": "none", "copy_data": False, "store_data": False, "lean": True}

for line in sys.stdin:
    tolerances = {"fixef_atol": 1e-11, "fixef_btol": 1e-11} if line.strip() == "exactly" else {}
    start = time.perf_counter()
    model = pyfixest.feols(FORMULA, table, {"CRV1": "worker"}, demeaner=pyfixest.LsmrDemeaner(**tolerances), **LEAN)
    answer = [*model.coef(), *model.se()]
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": answer}), flush=True)
