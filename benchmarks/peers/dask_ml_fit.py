"""dask-ml's linear regression on a folder of Parquet files. Prints its time and coefficients, the intercept first."""

import json
import sys
import time

import dask.dataframe
from dask_ml.linear_model import LinearRegression
from distributed import Client

scheduler, folder, solver = sys.argv[1:]
with Client(scheduler) as client:
    start = time.perf_counter()
    # The rows are read once and kept in the workers' memory, which is its fastest way.
    table = dask.dataframe.read_parquet(folder).persist()
    features, target = client.persist([part.to_dask_array(lengths=True) for part in (table.drop(columns="y"), table.y)])
    # It has no way to turn its penalty off but to make it vanish.
    model = LinearRegression(solver=solver, C=1e12).fit(features, target)
    seconds = time.perf_counter() - start
json.dump({"seconds": seconds, "coefficients": [float(model.intercept_), *map(float, model.coef_)]}, sys.stdout)
