"""The Python client. It speaks the public API, and imports nothing of the server."""

from fitline.client.client import Client
from fitline.client.notices import FitlineWarning
from fitline.errors import FitlineError
from fitline.schemas.comparison import Comparison
from fitline.schemas.drift import Drift
from fitline.schemas.groups import Group
from fitline.schemas.levels import LevelEffect
from fitline.schemas.names import Name
from fitline.schemas.pruning import Pruned
from fitline.schemas.resources import Dataset, DatasetItem, Health, Job, Model, ModelItem

__all__ = [
    "Client",
    "Comparison",
    "Dataset",
    "DatasetItem",
    "Drift",
    "FitlineError",
    "FitlineWarning",
    "Group",
    "Health",
    "Job",
    "LevelEffect",
    "Model",
    "ModelItem",
    "Name",
    "Pruned",
]
