import math
import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn import metrics

from anymeans import choose_k, kmeans
from anymeans._core.arrays import to_host

SQUARE = [[0, 0], [10, 0], [0, 10], [10, 10]]


def blobs(centers, sizes=50, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.permutation(rng.normal(np.repeat(np.array(centers, float), sizes, axis=0), spread))


def choose(X, ks=None, **options):
    return choose_k(X, ks, **{"random_state": 0, "kernel": "portable"} | options)


def grid(side):
    return 8 * np.indices((side, side)).reshape(2, -1).T


@pytest.mark.parametrize(
    ("centers", "sizes"),
    [
        pytest.param([[0], [8], [16], [24]], 60, id="one column, where Calinski-Harabasz never peaks"),
        pytest.param(6 * np.eye(6, 80), 60, id="many columns, where it peaks at 2"),
        pytest.param([[0, 0], [8, 0], [4, 7], [90, 0], [98, 0]], 60, id="groups of groups"),
        pytest.param(SQUARE, [900, 300, 30, 30], id="uneven sizes"),
        pytest.param(grid(5), 40, id="a grid"),
        pytest.param([[0, 0], [40, 0], [0, 40]], 4, id="twelve rows"),
    ],
)
def test_finds_the_planted_k(centers, sizes):
    k = len(centers)
    choice = choose(blobs(centers, sizes), range(2, 2 * k + 1))
    assert (choice.k, choice.best_split, choice.clear, choice.at_edge) == (k, k, True, False)
    assert sorted(choice.clustering.sizes) == pytest.approx(sorted(np.broadcast_to(sizes, k)), abs=2)


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
@pytest.mark.parametrize("shape", [(300, 1), (40, 2), (2500, 2), (300, 6), (100, 300)])
@pytest.mark.parametrize("stretch", [1, 6])
def test_noise_has_no_clusters(draw, shape, stretch):
    X = getattr(np.random.default_rng(1), draw)(shape)
    X[:, 0] *= stretch
    choice = choose(X, range(2, 10), refine=False)
    assert (choice.k, choice.clear, choice.at_edge) == (1, False, False)
    assert "no clear clusters" in choice.verdict
    np.testing.assert_allclose(choice.clustering.centers, [X.mean(axis=0)])


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
@pytest.mark.parametrize("d", [2, 3, 12])
def test_noise_has_no_clusters_under_other_metrics(metric, d):
    rng = np.random.default_rng(2)
    for X in (rng.normal(size=(300, d)), rng.random((300, d))):
        assert choose(X, range(2, 7), metric=metric, refine=False).k == 1


@pytest.mark.parametrize(
    ("metric", "cost"), [("euclidean", "sqeuclidean"), ("cosine", "cosine"), ("manhattan", "cityblock")]
)
def test_table_matches_its_centers(backend, metric, cost):
    X = blobs(12 * np.eye(3), 30)
    choice = choose(backend.put(X), range(1, 6), metric=metric, kernel=backend.kernel, refine=False)
    assert choice.k == 3
    assert type(choice.clustering.labels) is type(choice.centers[2]) is type(backend.put(X))
    assert choice.clustering.inertia == pytest.approx(choice.table[2].cost)
    assert choice.table.sampled is None
    for row in choice.table:
        costs = cdist(X, to_host(choice.centers[row.k]), cost)
        assert row.cost == pytest.approx(costs.min(axis=1).sum())
        if row.k > 1:
            assert row.silhouette == pytest.approx(
                metrics.silhouette_score(X, costs.argmin(axis=1), metric=metric)
            )


def test_calinski_harabasz_and_bic_are_the_textbook_ones():
    X = blobs(SQUARE)
    choice, (n, d) = choose(X, range(2, 8), tol=0), X.shape
    for row in choice.table:
        centers = choice.centers[row.k]
        labels = cdist(X, centers).argmin(axis=1)
        assert row.calinski_harabasz == pytest.approx(metrics.calinski_harabasz_score(X, labels))
        deviation = math.sqrt(row.cost / d / (n - row.k))
        likelihood = (
            stats.norm.logpdf(X, centers[labels], deviation).sum()
            + np.log(np.bincount(labels)[labels] / n).sum()
        )
        assert row.bic == pytest.approx(row.k * (d + 1) * math.log(n) - 2 * likelihood)


def test_silhouettes_keep_their_digits_beside_a_remote_row():
    X = np.vstack([blobs(SQUARE, 30), [[1e13, 0]]])
    choice = choose(X, range(2, 8))
    for row in choice.table:
        labels = cdist(X, choice.centers[row.k]).argmin(axis=1)
        assert row.silhouette == pytest.approx(
            metrics.silhouette_score(cdist(X, X), labels, metric="precomputed")
        )


@pytest.mark.parametrize(("criterion", "sign"), [("calinski_harabasz", 1), ("bic", -1), ("silhouette", 1)])
def test_a_named_criterion_takes_its_own_best(criterion, sign):
    choice = choose(blobs([[0], [8], [90], [98]]), range(2, 12), criterion=criterion)
    assert choice.k == max(choice.table, key=lambda row: sign * getattr(row, criterion)).k


def test_every_k_is_nearly_as_good_as_a_fit_of_its_own():
    X = blobs(np.random.default_rng(0).uniform(0, 60, (12, 4)), 40)
    for row in choose(X, range(2, 17)).table:
        assert row.cost <= 1.03 * kmeans(X, row.k, refine=False, random_state=0, kernel="portable").inertia


def test_says_when_the_best_k_is_at_an_edge():
    X = blobs(SQUARE)
    top, bottom = choose(X, range(2, 5)), choose(X, range(4, 9))
    assert (top.k, top.at_edge, bottom.k, bottom.at_edge) == (4, True, 4, True)
    assert "edge of the range: try larger" in top.verdict
    assert "edge of the range: try smaller" in bottom.verdict
    assert not choose(blobs(SQUARE[:2]), range(2, 6)).at_edge


def test_says_when_it_is_a_close_call():
    from sklearn.datasets import load_iris

    choice = choose(load_iris().data)
    assert {choice.k, choice.runner_up} == {2, 3}
    assert "close call" in choice.verdict


def test_the_default_range_grows_while_scores_rise():
    assert [row.k for row in choose(blobs(SQUARE, 25)).table] == list(range(1, 11))
    assert choose(blobs(grid(6), 60), refine=False).k == 36


def test_any_collection_of_ks_is_taken():
    choice = choose(blobs(grid(4), 20), np.array([32, 8, 16, 24, 8]))
    assert ([row.k for row in choice.table], choice.k) == ([8, 16, 24, 32], 16)


def test_a_range_above_two_never_gives_one():
    choice = choose(np.random.default_rng(0).random((200, 2)), range(5, 9))
    assert choice.k in range(5, 9)
    assert not choice.clear
    assert "no clear clusters" in choice.verdict


def test_says_when_it_sampled():
    X = blobs(SQUARE, 1000)
    choice = choose(X, range(2, 7))
    assert choice.table.sampled == 2000
    assert "sample of 2,000 of the 4,000 rows" in str(choice.table)
    assert choice.table[2].silhouette == pytest.approx(
        metrics.silhouette_score(X, choice.clustering.labels), abs=0.01
    )

    choice = choose(X, range(2, 7), sample_size=300)
    assert (choice.k, choice.table.sampled) == (4, 300)
    assert "table is for a sample of 300" in str(choice.table)
    assert choice.clustering.inertia == pytest.approx(
        cdist(X, choice.clustering.centers, "sqeuclidean").min(1).sum()
    )


def test_a_few_remote_rows_are_not_lost_to_sampling():
    choice = choose(blobs([[0, 0], [30, 0], [1e5, 0]], [20_000, 20_000, 2]), range(2, 6), refine=False)
    assert sorted(choice.clustering.sizes) == [2, 20_000, 20_000]
    assert "only 2 rows" in choice.verdict


def test_weights_count_as_repeats_in_the_cost_and_not_at_all_when_zero():
    X = blobs(SQUARE)
    weights = np.random.default_rng(0).integers(1, 5, len(X)) * (X.min(axis=1) < 5)
    choice = choose(X, range(2, 7), sample_weight=weights)
    assert choice.k == 3
    assert choice.clustering.inertia == pytest.approx(
        kmeans(np.repeat(X, weights, 0), 3, kernel="portable").inertia
    )
    scaled = choose(X, range(2, 7), sample_weight=weights / 1024)
    assert scaled.table[1][2:] == pytest.approx(choice.table[1][2:])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("ks", [None, range(2, 9), [6, 9]])
def test_stops_at_the_number_of_distinct_rows(metric, ks):
    choice = choose(np.repeat([[0.1, 0.7], [0.3, 0.1], [-0.9, 0.2]], 11, axis=0), ks, metric=metric)
    assert (choice.k, choice.table[-1].k, choice.at_edge) == (3, 3, False)
    assert "only 3 distinct rows" in choice.verdict


@pytest.mark.parametrize(
    "X", [[[1.0, 2.0]], np.full((9, 2), 0.1), np.zeros((9, 2)), [[0.0, 1.0], [5.0, 1.0]]]
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_nothing_to_split(X, metric):
    choice = choose(X, metric=metric)
    assert (choice.k, choice.best_split) == (1, None)
    assert "no clear clusters" in str(choice).lower()


@given(st.data())
def test_any_small_input_gives_a_consistent_choice(data):
    n, d = data.draw(st.integers(2, 25)), data.draw(st.integers(1, 4))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    X = rng.integers(-2, data.draw(st.sampled_from([0, 3, 99])), (n, d)) * data.draw(
        st.sampled_from([1e-30, 1, 1e30])
    )
    weights = data.draw(
        st.sampled_from([None, np.append(rng.integers(0, 3, n - 1), 1), rng.lognormal(0, 9, n)])
    )
    ks = data.draw(st.none() | st.sets(st.integers(1, n), min_size=1, max_size=5))
    metric = data.draw(st.sampled_from(["euclidean", "cosine", "manhattan"]))
    choice = choose(X, ks, metric=metric, sample_weight=weights, refine=False)
    assert choice.k in {1, *choice.centers}
    assert len(choice.clustering.centers) == choice.k
    assert np.array_equal(choice.clustering.labels, choice.clustering.predict(X))
    assert not any(abs(row.silhouette) > 1 + 1e-9 for row in choice.table)
    assert choice.verdict.endswith(".")


@pytest.mark.parametrize(
    "wrap", [sparse.csr_array, pd.DataFrame, lambda X: da.from_array(X, chunks=(70, -1))]
)
def test_other_sources_give_the_same_table(wrap):
    X = blobs(SQUARE)
    ours, theirs = (choose(rows, range(2, 6), refine=False) for rows in (X, wrap(X)))
    np.testing.assert_allclose(theirs.table, ours.table, rtol=1e-7)
    assert np.array_equal(np.asarray(theirs.clustering.labels), ours.clustering.labels)


@pytest.mark.parametrize(
    "options", [{"n_init": 2}, {"init": "random"}, {"refine": True}, {"stop": "cost", "max_iter": 3}]
)
def test_takes_the_options_of_kmeans(options):
    X = blobs(SQUARE, 20)
    choice, plain = choose(X, range(3, 6), **options), choose(X, range(3, 6), refine=False, max_iter=3)
    assert choice.k == 4
    assert all(ours.cost <= other.cost * 1.01 for ours, other in zip(choice.table, plain.table, strict=True))


def test_a_callback_can_stop_the_search():
    choice = choose(blobs(SQUARE), range(2, 30), callback=lambda step: len(step.centers) == 6)
    assert (choice.k, choice.table[-1].k) == (4, 6)
    assert "stopped" in choice.verdict
    assert choose(blobs(SQUARE), range(9, 30), callback=lambda step: True).k == 1


def test_result_repeats_prints_and_pickles():
    choice = choose(blobs(SQUARE), range(2, 6))
    lines = str(choice).splitlines()
    assert lines[0].split() == ["k", "cost", "Calinski-Harabasz", "BIC", "silhouette"]
    assert lines[3].split()[0] == "4"
    assert lines[3].endswith("<- chosen")
    assert lines[-1] == choice.verdict == "k = 4 is a clear choice."
    assert str(pickle.loads(pickle.dumps(choice))) == str(choice)
    assert choose(blobs(SQUARE), range(2, 6)).table == choice.table
    assert list(pd.DataFrame(choice.table)) == ["k", "cost", "calinski_harabasz", "bic", "silhouette"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": 5}, "such as range"),
        ({"ks": []}, "between 1 and"),
        ({"ks": range(2, 10**12)}, "between 1 and"),
        ({"ks": [0, 2]}, "Each of ks"),
        ({"ks": [2.5]}, "Each of ks"),
        ({"ks": [2, 201]}, "only 200 rows"),
        ({"criterion": "elbow"}, "criterion must be"),
        ({"init": SQUARE}, "init cannot be an array"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        choose(blobs(SQUARE), **options)


def test_names_a_bad_value():
    X = blobs(SQUARE)
    X[:, 1][7:] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 1"):
        choose(X)


def test_a_small_table_loads_no_heavy_library():
    script = """if True:
        import sys, numpy, anymeans
        X = numpy.random.default_rng(0).normal(size=(200, 5)) + 9 * numpy.eye(5)[numpy.arange(200) % 5]
        choice = anymeans.choose_k(X)
        anymeans.silhouette_score(X, choice.clustering.labels)
        print(choice.k, *{"numba", "sklearn", "scipy", "matplotlib"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["5"]


def test_says_when_clusters_are_slices_of_one_cloud():
    assert "touch or overlap" in choose(np.random.default_rng(0).lognormal(size=(500, 3))).verdict
    assert "overlap" not in choose(blobs(12 * np.eye(40), 15), [30, 40, 50], refine=False).verdict


def test_very_wide_rows_are_judged_by_their_distances():
    assert choose(blobs(14 * np.eye(3, 1100), 30), range(2, 6), refine=False).k == 3
    assert choose(blobs(np.zeros((1, 1100)), 90), range(2, 6), refine=False).k == 1


def test_a_close_call_between_weak_clusters_goes_to_the_smaller_k():
    # Three groups of three, from tight to loose, so that the lead passes from 3 to 9.
    corners = np.eye(3, 12)
    calls = [
        choose(blobs((14 * corners[:, None] + gap * np.eye(3, 12, 3)).reshape(9, 12), 25), range(2, 13))
        for gap in np.arange(3, 7.1, 0.25)
    ]
    assert (calls[0].k, calls[-1].k) == (3, 9)
    assert {(call.k, call.runner_up) for call in calls if call.runner_up} == {(3, 9)}
