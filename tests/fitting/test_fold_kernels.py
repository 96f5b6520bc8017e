import numpy as np
import pytest

from fitline.fitting.fold_kernels import fold_sizes, permuted_quickly, rows_by_group
from fitline.fitting.split import permuted


@pytest.mark.parametrize("n", [1, 2, 3, 10, 97, 1025, 100_000, 5_000_000_000])
def test_the_compiled_split_is_the_one_that_the_server_draws(n):
    rows = np.arange(n // 3, min(n, n // 3 + 80_000))
    assert np.array_equal(permuted_quickly(rows, n, 3), permuted(rows, n, 3))


def test_the_split_is_the_one_that_stored_models_were_fitted_with():
    assert permuted(np.arange(10), 10, 0).tolist() == [1, 7, 5, 0, 8, 3, 4, 2, 6, 9]
    assert permuted(np.arange(999_996, 999_998), 3_000_000_019, 7).tolist() == [2064993478, 2439567563]


@pytest.mark.parametrize("n_fold_ids", [1, 2, 16, 17, 300])
def test_rows_are_counted_by_fold_and_sorted_by_group(n_fold_ids):
    random = np.random.default_rng(n_fold_ids)
    fold_ids = random.integers(-1, n_fold_ids, 1000, dtype=np.int16)
    groups = np.r_[0, random.integers(-1, 5, n_fold_ids - 1), -1].astype(np.int16)

    assert fold_sizes(fold_ids, n_fold_ids).tolist() == [fold_ids.tolist().count(each) for each in range(n_fold_ids)]
    expected = [(40 + np.flatnonzero(groups[fold_ids] == group)).tolist() for group in range(groups.max() + 1)]
    assert [rows.tolist() for rows in rows_by_group(fold_ids, groups, 40)] == expected
