"""What work costs, in cells: the values that it reads and writes. Other effort counts as so many cells' worth."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fitline.errors import TooLargeError
from fitline.limits import MIB, Limits
from fitline.prediction.model import FittedModel
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.formats.documents import count_byte

# The most that each place takes on. A cell usually takes 10 to 20 nanoseconds, and at worst some hundreds.
LOOP_CELLS = 100_000
THREAD_CELLS = 1_000_000
SMALL_PROCESS_CELLS = 16_000_000

# Parsers hold the interpreter's lock throughout, so a larger body is parsed in a process.
THREAD_BYTES = MIB
BYTES_PER_CELL = 8

# However few its rows, a column takes this much to set up, and a column of text this much more to tell its format.
_COLUMN_CELLS = 200
_SNIFFING_CELLS = 1_000
# A value that becomes a Python object, as in a row of JSON or a parsed text.
_OBJECT_CELLS = 20
# An object or array of JSON, which may take just three bytes. A short body cannot hold enough of them to matter.
_CONTAINER_CELLS = 8
_UNCOUNTED_BYTES = MIB // 4
_PRODUCTS_PER_CELL = 100
_COEFFICIENT_CELLS = 1_000


class Cost(NamedTuple):
    """What is known of a task before it runs.

    isolated: it needs a process whatever its size, because it loads large libraries or may hang or crash.
    """

    cells: float
    isolated: bool = False


UNKNOWN = Cost(math.inf, isolated=True)


class OverBudgetError(Exception):
    """A task has found that it is too large for where it runs. The executor starts it again elsewhere."""

    def __init__(self, cells: float, isolated: bool = False) -> None:
        super().__init__(cells, isolated)
        self.cost = Cost(cells, isolated)


class Budget:
    """What a task may spend where it runs. As it learns the size of each step, it claims that before taking it.

    claims: the cells last claimed for each kind of step.
    is_isolated: the task runs in a worker process.
    scratch: in a worker process, a path for a result that is too large to hand over in memory.
    """

    __slots__ = ("cells", "claims", "is_isolated", "scratch")

    def __init__(self, cells: float, is_isolated: bool = False, scratch: Path | None = None) -> None:
        self.cells = cells
        self.is_isolated = is_isolated
        self.scratch = scratch
        self.claims: dict[Hashable, float] = {}

    def claim(self, cells: float, kind: Hashable = None, isolated: bool = False) -> None:
        """Announce the next step. Raises OverBudgetError if it is too large for this place.

        kind: lets the step run on the event loop. Give it only where the time follows from the kind and the cells.
        """
        if cells > self.cells or (isolated and not self.is_isolated):
            raise OverBudgetError(cells, isolated)
        if kind is not None:
            self.claims[kind] = cells

    @contextmanager
    def reading(self, limits: Limits) -> Iterator[Limits]:
        """Limits for reading a table whose size shows only as it is unpacked. One that is over them is over budget."""
        if self.cells == math.inf:
            yield limits
            return
        try:
            yield _lowered(limits, int(self.cells))
        except TooLargeError:
            raise OverBudgetError(self.cells + 1) from None


class LoopBudget(Budget):
    """What one model's tasks may spend on the event loop: only steps like those that were quick in a thread.

    Cells do not tell all. The first step of a kind may load files and libraries, and some models need more digits.
    """

    __slots__ = ()

    def claim(self, cells: float, kind: Hashable = None, isolated: bool = False) -> None:
        if cells > self.claims.get(kind, -1):
            raise OverBudgetError(cells, isolated)

    def allowing(self, claims: dict[Hashable, float]) -> "LoopBudget":
        """Steps of these kinds were quick, and so will be any of up to twice the size."""
        raised = {kind: min(max(2 * cells, self.claims.get(kind, 0)), self.cells) for kind, cells in claims.items()}
        return _loop_budget(self.cells, frozenset((self.claims | raised).items()))


@lru_cache(maxsize=1024)
def _loop_budget(cells: float, claims: frozenset[tuple[Hashable, float]]) -> LoopBudget:
    """Models that are used alike share one, which then stays in a core's cache however many they are."""
    budget = LoopBudget(cells)
    budget.claims.update(claims)
    return budget


def _lowered(limits: Limits, cells: int) -> Limits:
    most = {
        "max_decompressed_bytes": BYTES_PER_CELL * cells // 2,
        "max_batch_bytes": BYTES_PER_CELL * cells,
        "max_document_bytes": 2 * cells,
        "max_columns": cells // _SNIFFING_CELLS,
    }
    return limits.model_copy(update={name: min(value, getattr(limits, name)) for name, value in most.items()})


def of_body(body: bytes | Path) -> Cost:
    """The cost of parsing a body, as far as its bytes show."""
    size = len(body) if isinstance(body, bytes) else body.stat().st_size
    cells = size // BYTES_PER_CELL
    if isinstance(body, bytes) and _UNCOUNTED_BYTES < size <= THREAD_BYTES:
        cells += _CONTAINER_CELLS * (count_byte(body, b"{") + count_byte(body, b"["))
    return Cost(cells, isolated=size > THREAD_BYTES)


def of_table(n_rows: int, n_columns: int, *, is_external: bool = False, as_objects: bool = False) -> Cost:
    """The cost of one pass over a table. External files may be slow to answer."""
    return Cost(n_columns * (_COLUMN_CELLS + n_rows * (_OBJECT_CELLS if as_objects else 1)), is_external)


def of_parsing(n_rows: int, n_columns: int) -> Cost:
    """The cost of reading numbers, booleans or dates from columns of text."""
    return Cost(n_columns * (4 * _SNIFFING_CELLS + n_rows * _OBJECT_CELLS))


def of_model(model: FittedModel, *, with_covariance: bool = False) -> Cost:
    """The cost of writing a model out. Its tables, if it has any, go with its covariance."""
    n = len(model.coefficients)
    tables = model.internals.table_bytes // BYTES_PER_CELL
    return Cost(n * _COEFFICIENT_CELLS + (n * n + tables) * with_covariance)


def prediction_cells(predictor: Predictor, n_rows: int) -> int:
    """The values of the design that predicting these rows computes."""
    return n_rows * predictor.n_values


def kept_cells(n_columns: int) -> int:
    """The cost, for each row, of handing back columns of any type."""
    return n_columns * _OBJECT_CELLS


def claim_predictions(
    budget: Budget, predictor: Predictor, n_rows: int, options: PredictOptions, media_type: str, n_outputs: int
) -> None:
    """Claims the predicting of rows that have been read, and the writing of `n_outputs` for each in this media type."""
    cells = prediction_cells(predictor, n_rows) + n_rows * n_outputs
    covariance = 0
    if options.interval:
        covariance = len(predictor.model.coefficients) ** 2
        # Loading it from memory costs as much as some rows' products with it.
        cells += covariance * (10 + n_rows) // _PRODUCTS_PER_CELL
    budget.claim(cells, (media_type, options.interval, options.explain), covariance > THREAD_CELLS)
