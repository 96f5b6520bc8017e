"""Every row's level in each absorbed set, found once and held in memory at four bytes each."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.engine import Engine
from fitline.fitting.labels import encode_rows, label_rows
from fitline.fitting.markers import Markers
from fitline.fitting.plan import Plan
from fitline.tables.source import Source
from fitline.terms.crossing import CrossedLevels
from fitline.terms.label_index import LabelIndex
from fitline.terms.levels import MISSING
from fitline.terms.variable import Variable


@dataclass(frozen=True)
class RowLevels:
    """One dataset's rows. levels: (sets, rows). clusters, gaps: by column, their codes, and those that lack a value."""

    levels: Integers
    clusters: Mapping[str, Integers]
    gaps: Mapping[str, Flags]

    def among(self, rows: slice | Flags) -> "RowLevels":
        clusters = {name: codes[rows] for name, codes in self.clusters.items()}
        levels = self.levels[:, rows] if isinstance(rows, slice) else self.levels.compress(rows, axis=1)
        return RowLevels(levels, clusters, {name: gap[rows] for name, gap in self.gaps.items()})


class AbsorbedLevels:
    """The levels of the training dataset, including those of rows that will not train.

    indexes: by column, those of clusters too, which are often as many. crossings: by set.
    sets: each set's run in the numbering of all levels. Its last number is for any level that the dataset lacks.
    """

    def __init__(self, plan: Plan, data: Source, engine: Engine) -> None:
        self._plan = plan
        clusters = {name: Variable(name) for name in plan.spec.covariance.clusters}
        variables = clusters | plan.terms.absorbed_variables

        def label(name: str) -> tuple[LabelIndex, Integers]:
            return label_rows(variables[name], plan.column(name), data, plan.spec.missing == "impute")

        found = dict(zip(variables, engine.map(label, list(variables)), strict=True))
        self.indexes = {name: index for name, (index, _) in found.items()}
        codes = {name: own for name, (_, own) in found.items()}
        crossed = [
            CrossedLevels.of(
                [len(self.indexes[name]) for name in term.categories], [codes[name] for name in term.categories]
            )
            for term in plan.terms.absorbed
        ]
        self.crossings = [crossing for crossing, _ in crossed]
        self.sets = list(starmap(slice, pairwise(accumulate((len(each) + 1 for each in self.crossings), initial=0))))
        levels = self._numbered([own for _, own in crossed])
        self.rows = RowLevels(levels, {name: codes[name] for name in clusters}, self._gaps(codes))

    def __len__(self) -> int:
        return int(self.sets[-1].stop)

    def rows_of(self, validation: Source) -> RowLevels:
        plan = self._plan
        markers = Markers.of(plan.columns, {})
        codes = {
            name: encode_rows(variable, plan.column(name), validation, self.indexes[name], markers)
            for name, variable in plan.terms.absorbed_variables.items()
        }
        by_set = []
        for term, crossing in zip(plan.terms.absorbed, self.crossings, strict=True):
            found = crossing.encode([codes[name] for name in term.categories])
            by_set.append(np.where(found < 0, len(crossing), found))
        return RowLevels(self._numbered(by_set), {}, self._gaps(codes))

    def rows_without_label(self, rows: Floats) -> dict[str, int]:
        """By column, the sum of `rows` (levels,) over the levels at which it is missing."""
        return {
            name: round(rows[run][:-1][codes == self._missing_code(name)].sum())
            for term, crossing, run in zip(self._plan.terms.absorbed, self.crossings, self.sets, strict=True)
            for name, codes in zip(term.categories, crossing.decode(np.arange(len(crossing))), strict=True)
        }

    def _numbered(self, by_set: list[Integers]) -> Integers:
        levels = np.empty((len(by_set), len(by_set[0])), dtype=np.int32)
        for own, codes, run in zip(levels, by_set, self.sets, strict=True):
            np.add(codes, run.start, out=own, casting="same_kind")
        return levels

    def _gaps(self, codes: Mapping[str, Integers]) -> dict[str, Flags]:
        gaps = {name: codes[name] == self._missing_code(name) for name in codes if name in self._plan.required}
        return {name: gap for name, gap in gaps.items() if gap.any()}

    def _missing_code(self, name: str) -> int:
        last = len(self.indexes[name]) - 1
        return last if self.indexes[name].value(last) is None else MISSING
