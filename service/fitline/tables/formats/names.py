"""Column names: from those that a file gives, which may be empty or repeated, to distinct ones."""

from collections import Counter
from collections.abc import Collection, Sequence

from fitline.tables.parsing.labels import label

INDEX_NAME = "(index)"


def written_names(header: Sequence[str], empty: Collection[int] = ()) -> list[str]:
    """The names without their padding. An unnamed first column is the index, not counting columns that are `empty`."""
    names = list(map(label, header))
    first = next((at for at, name in enumerate(names) if name or at not in empty), None)
    if first is not None and not names[first]:
        names[first] = INDEX_NAME
    return names


def distinct_names(written: Sequence[str]) -> list[str]:
    """`x` twice becomes `x_1` and `x_2`, so that `x` picks neither. An empty third name becomes `column3`."""
    counts = Counter(written)
    seen = Counter[str]()
    taken = set(written)
    names = list(written)
    for position, name in enumerate(written):
        if not name or counts[name] > 1:
            seen[name] += 1
            fresh = f"{name}_{seen[name]}" if name else f"column{position + 1}"
            while fresh in taken:
                fresh += "_"
            names[position] = fresh
            taken.add(fresh)
    return names


def is_index_name(name: str) -> bool:
    """Whether a column is named as pandas names its row index, in a CSV file that it read back or in Parquet."""
    return name == INDEX_NAME or name.startswith(("Unnamed: 0", "__index_level_"))
