from itertools import count
from types import SimpleNamespace

import pytest

from bench import turns


def test_ratios_survive_a_machine_that_changes_speed(monkeypatch):
    now, calls = 0.0, count()

    def work(amount):
        nonlocal now
        now += amount * (1 if next(calls) < 5 else 3)  # it slows down in the middle of a round

    monkeypatch.setattr(turns, "time", SimpleNamespace(perf_counter=lambda: now))
    assert turns.in_turn([lambda: work(2), lambda: work(3)], 0) == pytest.approx([2, 3])
