"""The Python client. It speaks the public API, and imports nothing of the server."""

from fitline.client.client import Client
from fitline.client.notices import FitlineWarning
from fitline.client.results import Dataset, DatasetItem, Health, Job, Model, ModelItem
from fitline.errors import FitlineError

__all__ = ["Client", "Dataset", "DatasetItem", "FitlineError", "FitlineWarning", "Health", "Job", "Model", "ModelItem"]
