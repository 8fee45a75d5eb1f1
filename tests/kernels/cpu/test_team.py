import gc

import numpy as np
import pytest

from anymeans._kernels.cpu.jit import task
from anymeans._kernels.cpu.structs import I64, Struct
from anymeans._kernels.cpu.team import Team
from tests.threads import running, wait_for


class Counter(Struct):
    visits: I64


@task
def visit(job: Counter, scratch: Counter, index: int) -> None:
    job.visits[index] += 1
    scratch.visits[0] += 1


def team_of(threads):
    return Team(threads, lambda: Counter(visits=np.zeros(8, np.int64)))


@pytest.mark.parametrize("threads", [1, 2, 7, 70])
def test_every_task_runs_once_in_every_phase(threads):
    team, job, expected = team_of(threads), Counter(visits=np.zeros(5000, np.int64)), np.zeros(5000, int)
    for first, count in np.sort(
        np.random.default_rng(0).integers(5001, size=(300 if threads < 9 else 9, 2))
    ).tolist():
        team.run(visit, job, count, 1e7, first, ordered=count % 3 == 0)
        expected[first:count] += 1
        np.testing.assert_array_equal(job.visits, expected)
    assert sum(scratch.visits[0] for scratch in team.scratches) == expected.sum()
    team.close()


@pytest.mark.parametrize("closed", [True, False])
def test_threads_end_with_their_team(closed):
    before, team = running(), team_of(3)
    team.run(visit, Counter(visits=np.zeros(9, np.int64)), 9, 1e7)
    wait_for(lambda: len(running() - before) == 2)
    if closed:
        team.close()
    else:
        del team
        gc.collect()
        wait_for(lambda: running() <= before)
    assert running() <= before


@pytest.mark.parametrize(("ahead", "hands"), [(0, 1), (1e7, 2)])
def test_a_short_phase_starts_a_thread_only_if_more_work_lies_ahead(ahead, hands):
    team = Team(2, lambda: Counter(visits=np.zeros(8, np.int64)), ahead)
    team.run(visit, Counter(visits=np.zeros(9, np.int64)), 9, 5e5)
    assert len(team.scratches) == hands
    team.close()
