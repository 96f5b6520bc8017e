import shutil
from types import SimpleNamespace

import pytest

from fitline.errors import DiskFullError
from fitline.execution.cost import Budget
from fitline.execution.spool import SPOOLED_BYTES, spool_for
from fitline.limits import MIB, Limits


def test_large_answers_take_at_most_half_of_the_disks_room_and_then_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=200 * MIB))
    budget = Budget(1, is_isolated=True, scratch=tmp_path / "answer")
    limits = Limits(max_buffered_bytes=300 * MIB)
    assert spool_for(SPOOLED_BYTES, budget, limits) is None
    assert spool_for(100 * MIB, budget, limits) == budget.scratch
    (tmp_path / "unread").write_bytes(b"1")
    assert spool_for(100 * MIB, budget, limits) is None
    with pytest.raises(DiskFullError, match="FITLINE_MAX_BUFFERED_BYTES"):
        spool_for(151 * MIB, budget, limits)
