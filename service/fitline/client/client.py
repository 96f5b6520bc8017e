"""The public API, one method for each thing that it does."""

from fitline.client.methods.datasets import DatasetMethods
from fitline.client.methods.fits import FitMethods
from fitline.client.methods.models import ModelMethods
from fitline.client.methods.predictions import PredictionMethods
from fitline.client.methods.questions import QuestionMethods


class Client(DatasetMethods, FitMethods, PredictionMethods, QuestionMethods, ModelMethods):
    """A connection to one service, which threads may share.

    `url` and `api_key` default to FITLINE_URL and FITLINE_API_KEY. `timeout` bounds the silence in one request, not the
    length of a fit. Refusals are raised as FitlineError; warnings go to `on_warning`, by default as FitlineWarning.

    A table is a pandas or Polars frame, Arrow, a NumPy array, a list of rows, a dict of columns, one row, or a file:
    its path, its bytes or the open file. `read` says how to read it, where the service asks. Datasets, models and jobs
    are given as themselves, by id or by name.

    A call that stores something carries an idempotency key, so it is stored once. After a lost answer, a 429 or a
    502 to 504 it is tried again, for up to `retry_seconds`. Give `idempotency_key` yourself to extend that to a program
    that is run again.
    """
