"""What every kernel must do, checked against brute force.

    class TestMine(KernelContract):
        metrics = ("euclidean", "cosine")  # optional, like the other attributes

        @pytest.fixture
        def make_kernel(self):
            return lambda X, metric, weights: MyKernel(Block(put(X), metric, put_or_none(weights)))

`X` is a read-only NumPy array, `metric` a `Metric`, and `weights` a NumPy array of type `wide`, or None.
"""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from anymeans._core.contract import Brackets
from anymeans._core.metrics import METRICS
from tests import oracle
from tests.kernels import cases
from tests.oracle import host


def assert_within(actual, expected, margin, what):
    assert np.shape(actual) == np.shape(expected), f"{what}: shape {np.shape(actual)}"
    actual, expected, margin = np.broadcast_arrays(*np.atleast_1d(actual, expected, margin))
    for at in map(tuple, np.argwhere(~(np.abs(actual - expected) <= margin))[:1]):
        raise AssertionError(f"{what}: {actual[at]!r} at {at}, not {expected[at]!r} +- {margin[at]:.3g}")


def frozen(array):
    array = array.view()
    array.flags.writeable = False
    return array


class Subject:
    """A kernel beside the rows it was bound to. Each method calls the kernel and checks its answer."""

    def __init__(self, make_kernel, X, metric, weights, wide, rtol):
        weights = None if weights is None else frozen(weights.astype(wide))
        self.kernel = make_kernel(frozen(X), METRICS[metric], weights)
        self.X, self.metric, self.rtol = np.array(X, np.float64, order="C"), metric, rtol
        self.weights = None if weights is None else weights.astype(np.float64)
        self.pull = oracle.pull(X, metric, self.weights)
        self.dtype = np.float32 if wide == np.float32 or X.dtype.str[1:] in ("f2", "f4") else np.float64
        self.eps = float(np.finfo(wide).eps) * (X.shape[1] + 4)
        self.floor = float(np.finfo(wide).smallest_normal) * X.shape[1]
        # Dense NumPy rows have one definition of a gap. Elsewhere the order of its sum is free.
        self.bitwise = isinstance(self.kernel.block.X, np.ndarray)
        self.labels, self.k, self.table = None, 0, None
        self._tallies, self._handed_out, self._offered = {}, [], None

    def close(self):
        self.kernel.close()

    def rounded(self, centers):
        centers = np.array(centers, np.float64)
        centers[oracle.blank(centers, self.metric), 0] = 1
        return (oracle.seen(centers, self.metric)).astype(self.dtype)

    def put(self, centers):
        if self._offered is not None and centers is self._offered[1]:
            return self._offered[0]  # the kernel may recognise its own means
        return self.kernel.block.home.put(frozen(centers.copy()))

    def keep(self, array):
        self._handed_out.append((array, host(array)))
        return self._handed_out[-1][1]

    def blur(self, costs):
        """How far rounding can move these costs."""
        from_scaling = self.eps * (np.sqrt(costs) + self.eps) if self.metric == "cosine" else 0
        return self.eps * costs + 2 * from_scaling + self.floor

    def check_nearest(self, labels, table, centers, what):
        assert labels.dtype == np.int32, f"{what} are {labels.dtype}"
        whole = all(np.all((a == np.round(a)) & (np.abs(a) < 256)) for a in (self.X, centers))
        if self.bitwise or (whole and self.metric != "cosine"):
            assert_array_equal(labels, table.argmin(axis=1), what)
            return
        best, rows = table.min(axis=1), np.arange(len(table))
        assert_within(table[rows, labels], best, self.blur(best), f"costs at the {what}")
        twins = (centers[:, None] == centers).all(axis=2)[labels] | oracle.blank(self.X, self.metric)[:, None]
        assert_array_equal(labels, (twins & np.isfinite(table)).argmax(axis=1), f"{what} among equal centres")

    def check_totals(self, weights, costs, counts):
        labels, k = self.labels, self.k
        assert_array_equal(counts, np.bincount(labels, minlength=k), "counts")
        pulls = np.bincount(labels, self.pull, k)
        assert_within(weights, pulls, pulls * (self.eps + 1e-13), "weights")
        own, factors = self.table[np.arange(len(labels)), labels], 1 if self.weights is None else self.weights
        expected = np.bincount(labels, own * factors, k)
        margin = self.rtol * expected + np.bincount(labels, self.blur(own) * factors, k)
        assert_within(costs, expected, margin, "cluster costs")
        return pulls

    def conclude(self, centers):
        tally = self.kernel.conclude(self.put(centers))
        self.k, self.centers, self.table = len(centers), centers, oracle.costs(self.X, centers, self.metric)
        self.labels = self.keep(self.kernel.labels())
        self.check_nearest(self.labels, self.table, centers, "final labels")
        self.check_totals(*map(self.keep, tally[1:4]))

    def cost(self, centers):
        own = oracle.costs(self.X, centers, self.metric).min(axis=1)
        factors = np.ones(len(own)) if self.weights is None else self.weights
        margin = (self.rtol * own + self.blur(own)) @ factors
        assert_within(self.kernel.cost(self.put(centers)), own @ factors, margin, "total cost")

    def assign(self, centers):
        """Returns the clusters' means, as centres."""
        k, table = len(centers), oracle.costs(self.X, centers, self.metric)
        handed = self.put(centers)
        tally = self.kernel.assign(handed)
        labels = self.keep(self.kernel.labels())
        self.check_nearest(labels, table, centers, "labels")
        changed = np.count_nonzero(labels != self.labels) if k == self.k else len(labels)
        assert tally.changed == changed, f"{tally.changed} changed, not {changed}"
        self.labels, self.k, self.table, self.centers = labels, k, table, centers

        fields = [None if field is None else self.keep(field) for field in (tally.sums, *tally[1:4])]
        assert all(field is None or field.dtype == np.float64 for field in fields), "tallies are float64"
        for now, before in zip(fields, self._tallies.setdefault(centers.tobytes(), fields), strict=True):
            assert_array_equal(now, before, "a tally depends on the centres alone")
        sums, weights, costs, counts = fields
        pulls = self.check_totals(weights, costs, counts)

        rows = oracle.seen(self.X, self.metric) * self.pull[:, None]
        expected = oracle.totals(rows, labels, k)
        if self.metric == "manhattan":
            assert sums is None, "Manhattan has no sums"
        else:
            sizes = (labels == np.arange(k)[:, None]) @ np.abs(rows)
            assert_within(sums, expected, sizes * (self.eps + 1e-14), "sums")
        means = expected / np.where(pulls > 0, pulls, 1)[:, None]
        means = self.rounded(np.where(pulls[:, None] > 0, means, centers))
        quick = self.kernel.means(handed, tally)
        return means if quick is None else self.check_means(*quick, sums, weights, costs)

    def check_means(self, moved, shift, sums, weights, costs):
        self._offered = moved, self.keep(moved)
        moved, eps = self._offered[1], np.finfo(self.dtype).eps
        assert weights.all(), "an empty cluster needs the loop's own update"
        assert moved.dtype == self.dtype, f"means are {moved.dtype}"
        expected = np.where(costs[:, None] == 0, self.centers, self.rounded(sums / weights[:, None]))
        assert_within(moved, expected, (eps + self.eps) * np.abs(expected), "means")
        squares = (moved.astype(np.float64) - self.centers) ** 2
        assert_within(shift, squares.sum(), 1e-12 * squares.sum(), "shift")
        return moved

    def count(self, rng, bins=4):
        shape = self.centers.shape
        low, high = np.sort(self.X[rng.integers(len(self.X), size=(2, shape[0]))], axis=0)
        unsettled = (rng.random(shape) < 0.8) & (low < high)
        slot = np.maximum(np.cumsum(unsettled).reshape(shape) - 1, 0)
        span, limit = np.where(unsettled, high - low, 1), np.where(unsettled, low, np.inf)
        cells = int(unsettled.sum())
        counts = self.kernel.count(Brackets(limit, high, low + span / 4, span / 2, slot, cells, bins))
        for weight, least, greatest, (j, f) in zip(*counts, np.argwhere(unsettled), strict=True):
            inside = (
                (self.labels == j)
                & (self.pull > 0)
                & (self.X[:, f] >= low[j, f])
                & (self.X[:, f] <= high[j, f])
            )
            values = self.X[inside, f]
            places = np.clip((values - (low + span / 4)[j, f]) / (span[j, f] / 2) * bins, 0, bins - 1).astype(
                int
            )
            expected = np.bincount(places, self.pull[inside], bins)
            assert_within(weight, expected, 1e-12 * expected, f"weights in cell {j, f}")
            assert least.tolist() == [values[places == b].min(initial=np.inf) for b in range(bins)], "least"
            assert greatest.tolist() == [values[places == b].max(initial=-np.inf) for b in range(bins)], (
                "greatest"
            )

    def check_costs(self, costs, labels, what):
        expected = self.table[np.arange(len(labels)), labels]
        assert_within(costs, expected, self.blur(expected) + (not self.bitwise) * self.rtol * expected, what)

    def inspect(self):
        """All that can be asked about the last assignment."""
        self.check_costs(self.keep(self.kernel.costs()), self.labels, "row costs")
        if self.k > 1:
            seconds, costs = map(self.keep, self.kernel.runner_up())
            others = np.where(self.labels[:, None] == np.arange(self.k), np.inf, self.table)
            self.check_nearest(seconds, others, self.centers, "runners-up")
            self.check_costs(costs, seconds, "runners-up's costs")
        if self.metric == "manhattan":
            medians = self.keep(self.kernel.medians())
            assert medians.shape == self.centers.shape and np.isfinite(medians).all(), "medians"
            for j in np.unique(self.labels[self.pull > 0]):
                own = self.labels == j
                expected = oracle.median(self.X[own], None if self.weights is None else self.weights[own])
                assert_within(medians[j], expected, self.eps * np.abs(expected), f"median {j}")
        assert_array_equal(host(self.kernel.labels()), self.labels, "labels, asked again")
        for array, copy in self._handed_out:
            assert_array_equal(host(array), copy, "an array changed after it was handed out")
        del self._handed_out[:-12]

    def predict(self, centers):
        labels = self.keep(self.kernel.predict(self.put(centers)))
        self.check_nearest(labels, oracle.costs(self.X, centers, self.metric), centers, "predictions")

    def distances(self, centers):
        name = np.dtype(self.dtype).name
        table = host(self.kernel.distances(self.put(centers), getattr(self.kernel.block.place.xp, name)))
        assert table.dtype == self.dtype, f"distances are {table.dtype}"
        expected, info = oracle.distances(self.X, centers, self.metric), np.finfo(self.dtype)
        margin = self.blur(expected) + (self.rtol + info.eps) * expected + info.smallest_normal
        assert_within(table, expected, margin, "distances")

    def seed(self, rng, rounds=3):
        seeder, costs = self.kernel.seeder(), np.ones(len(self.X))
        for turn in range(rounds):
            masses = costs * self.pull
            total, running = masses.sum(), np.cumsum(masses)
            margin = self.rtol * total + self.blur(costs) @ self.pull
            assert_within(seeder.mass(), total, margin, "mass")
            if total <= 2 * margin:
                assert total > 0 or self.metric == "cosine" or seeder.mass() == 0, "no mass is left"
                return
            fractions = np.array([0, np.nextafter(1, 0), *rng.random(3)])
            rows = seeder.draw(fractions)
            assert isinstance(rows, np.ndarray) and rows.dtype == np.int64, "draws are int64 on the host"
            assert np.all(self.pull[rows] > 0), "drew a row that has no pull"
            assert self.metric == "cosine" or np.all(masses[rows] > 0), "drew a row that has no mass"
            assert_within(
                running[rows] - masses[rows] / 2, fractions * total, masses[rows] / 2 + margin, "draws"
            )

            candidates = oracle.seen(self.X[rows], self.metric)
            table, handed = oracle.costs(self.X, candidates, self.metric), self.put(candidates)
            if turn:
                gains = self.pull @ np.maximum(costs[:, None] - table, 0)
                found, beaten = seeder.gains(handed), gains < gains.max() * (1 - 1e-7)
                assert_within(found, np.where(beaten, np.minimum(found, gains), gains), margin, "gains")
            index = int(rng.integers(len(rows)))
            if turn == 2:  # not the candidates that `gains` saw
                handed, table = self.put(candidates[::-1]), table[:, ::-1]
            seeder.add(handed, index)
            costs = np.minimum(costs, table[:, index]) if turn else table[:, index]

    def seed_from_pools(self, rng, pools=2, size=64):
        """Several rounds from each draw, with no other call between them."""
        seeder, first = self.kernel.seeder(), oracle.seen(self.X[[self.pull.argmax()]], self.metric)
        seeder.add(self.put(first), 0)
        live = ~oracle.blank(self.X, self.metric)
        costs = oracle.costs(self.X, first, self.metric)[:, 0] * live
        for _ in range(pools):
            margin = self.rtol * (costs @ self.pull) + self.blur(costs) @ self.pull
            assert_within(seeder.mass(), costs @ self.pull, margin, "mass")
            if costs @ self.pull <= 2 * margin:
                return
            rows = seeder.draw(rng.random(size))
            for places in np.array_split(rng.permutation(size), 7):
                candidates = oracle.seen(self.X[rows[places]], self.metric)
                table, handed = oracle.costs(self.X, candidates, self.metric), self.put(candidates)
                gains = self.pull @ np.maximum(costs[:, None] - table, 0)
                found, beaten = seeder.gains(handed, places), gains < gains.max() * (1 - 1e-7)
                assert_within(found, np.where(beaten, np.minimum(found, gains), gains), margin, "gains")
                index = int(rng.choice([gains.argmax(), 0]))
                seeder.add(handed, index)
                costs = np.minimum(costs, table[:, index])
                slack = self.rtol * costs[rows] + self.blur(costs[rows])
                assert_within(seeder.costs(rows), costs[rows], slack, "costs of the pool")

    def walk(self, rng, k, moves):
        visited = [self.rounded(self.X[rng.integers(len(self.X), size=k)])]
        means = self.assign(visited[0])
        for step, name in enumerate(moves):
            moved = cases.move(name, rng, self.X, visited, means)
            visited.append(moved if name in ("back", "mean") else self.rounded(moved))
            try:
                means = self.assign(visited[-1])
                if step == len(moves) // 2:
                    self.predict(visited[0])
                    self.distances(visited[0])
                    self.seed(rng, rounds=4)
                if step in (len(moves) // 2, len(moves) - 1):
                    self.inspect()
            except AssertionError as error:
                error.add_note(f"After move {step}, {name!r}, of {moves}.")
                raise
        self.cost(visited[0])


class KernelContract:
    metrics = oracle.METRICS
    shape = (403, 11, 9)  # rows, columns and centres in most tests
    shapes = (
        *((1, 1, 1), (2, 3, 2), (7, 1, 9), (33, 2, 1), (257, 17, 33)),
        *((65, 130, 17), (40, 1031, 3), (1031, 1, 5), (300, 3, 260), (9001, 16, 18)),
    )
    floats = ("float32", "float64")
    dtypes = ("float16", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
    layouts = tuple(cases.LAYOUTS)
    wide = np.float64  # float32 on a device that has nothing wider
    rtol = 1e-9  # of costs and distances
    examples = 15  # for each property
    brief = False  # shorter walks, for libraries whose every call is slow

    @pytest.fixture
    def make_kernel(self):
        raise NotImplementedError("Override make_kernel.")

    @pytest.fixture(params=oracle.METRICS)
    def metric(self, request):
        if request.param not in self.metrics:
            pytest.skip(f"this kernel has no {request.param} metric")
        return request.param

    @pytest.fixture
    def bind(self, make_kernel, metric):
        return lambda X, weights=None: closing(Subject(make_kernel, X, metric, weights, self.wide, self.rtol))

    @pytest.fixture
    def walk(self, bind):
        def walk(X, k=self.shape[2], weights=None, moves=None, seed=0):
            moves = moves or (("mean",) if self.brief else ("mean", "jump", "mean"))
            with bind(X, weights) as subject:
                try:
                    subject.walk(np.random.default_rng(seed), k, moves)
                except AssertionError as error:
                    error.add_note(f"X: {X.shape} {X.dtype}, strides {X.strides}; k: {k}.")
                    raise

        return walk

    def rows(self, kind="blobs", dtype="float64", shape=None, seed=1):
        X = cases.KINDS[kind](np.random.default_rng(seed), *(shape or self.shape)[:2])
        return X.astype(dtype if dtype in self.floats else self.floats[0])

    @pytest.mark.parametrize("kind", cases.KINDS)
    def test_any_centres_may_follow_any_others(self, walk, kind):
        turn = list(cases.KINDS).index(kind)
        if self.brief:
            walk(self.rows(kind, self.floats[turn % len(self.floats)]), moves=cases.MOVES[turn % 9 :][:4])
            return
        walk(self.rows(kind, "float32"), moves=cases.MOVES)
        if "float64" in self.floats:
            walk(self.rows(kind), moves=cases.MOVES[:7], seed=1)

    @pytest.mark.parametrize("kind", ["blobs", "mostly_zero"])
    def test_seeding_from_pools(self, bind, kind):
        X, rng = self.rows(kind, shape=(1031, self.shape[1])), np.random.default_rng(0)
        with bind(X, cases.WEIGHTS["whole"](rng, len(X))) as subject:
            subject.seed_from_pools(rng, pools=1)

    def test_a_long_descent(self, walk):
        walk(self.rows("heavy_tails", "float32", (4 * self.shape[0], 5)), 20, moves=("mean",) * 12)

    def test_ragged_sizes(self, walk):
        for turn, shape in enumerate(self.shapes):
            walk(self.rows("blobs", self.floats[turn % len(self.floats)], shape), shape[2])

    @pytest.mark.parametrize("kind", cases.WEIGHTS)
    def test_weights(self, walk, kind):
        weights = cases.WEIGHTS[kind](np.random.default_rng(2), self.shape[0])
        walk(self.rows("mostly_zero", "float32"), weights=weights)
        walk(self.rows("offset"), weights=weights)

    def test_every_type_over_its_whole_range(self, walk):
        rng, size = np.random.default_rng(3), self.shape[:2]
        for dtype in map(np.dtype, self.dtypes):
            if dtype.kind in "iu":
                top = min(np.iinfo(dtype).max, 2**64 if self.wide == np.float64 else 2**24)
                X = rng.integers(max(np.iinfo(dtype).min, -top), top, size, dtype, endpoint=True)
            else:
                X = (
                    rng.random(size) < 0.3
                    if dtype.kind == "b"
                    else rng.uniform(-6e4, 6e4, size).astype(dtype)
                )
            walk(X, moves=("mean",))

    def test_every_layout(self, walk):
        for turn, layout in enumerate(self.layouts):
            walk(cases.LAYOUTS[layout](self.rows("near_ties", self.floats[turn % len(self.floats)])))

    def test_extreme_scales(self, walk):
        scales = {"float32": (1e-30, 1e-19, 1e-9, 1e12, 1e19, 1e30), "float64": (1e-130, 1e-40, 1e40, 1e130)}
        for dtype in self.floats:
            for scale in scales[dtype] if self.wide == np.float64 else (1e-10, 1e10):
                walk((self.rows("near_ties") * scale).astype(dtype), moves=("mean", "remote"))

    def test_rows_of_very_different_length(self, walk):
        reach = 18 if self.wide == np.float64 else 6
        lengths = 10.0 ** np.random.default_rng(4).integers(-reach, reach, size=(self.shape[0], 1))
        walk((self.rows() * lengths).astype(self.floats[0]))

    def test_rows_on_and_beside_a_bisector(self, bind):
        rng, (n, d, k) = np.random.default_rng(5), self.shape
        for dtype in self.floats:
            centers = oracle.seen(rng.normal(size=(k, d)), "cosine")
            a, b = centers[rng.integers(k, size=(2, n))]
            lean = rng.choice([-1, 0, 1], size=(n, 1)) * 10.0 ** rng.integers(-16, -1, size=(n, 1))
            with bind(((a + b) / 2 + lean * (a - b)).astype(dtype)) as subject:
                for drift in (0, 1e-15, 1e-11, 1e-7, 1e-7, 1e-4, 0):
                    subject.assign(subject.rounded(centers + drift * rng.normal(size=(k, d))))
                subject.inspect()

    def test_an_outlier_leaves_no_trace_in_a_cluster_it_passed_through(self, bind):
        for dtype in self.floats:
            X = self.rows("blobs", dtype)
            X[7] = np.pi * 1e14
            with bind(X) as subject:
                apart, together = subject.rounded(X[:8]), subject.rounded(X[[0, 1, 2, 3, 4, 5, 6, 8]])
                for centers in (apart, together, apart, together, apart):
                    subject.assign(centers)

    def test_counting_for_medians(self, make_kernel):
        if "manhattan" not in self.metrics:
            pytest.skip("this kernel has no manhattan metric")
        X, rng = self.rows("blobs", "float32"), np.random.default_rng(7)
        for weights in (None, cases.WEIGHTS["whole"](rng, len(X))):
            with closing(Subject(make_kernel, X, "manhattan", weights, self.wide, self.rtol)) as subject:
                subject.assign(X[: self.shape[2]])
                subject.count(rng)

    def test_all_rows_zero(self, walk):
        walk(np.zeros(self.shape[:2], self.floats[0]))

    def test_prediction_needs_no_assignment(self, bind):
        X = self.rows("far_groups")
        for call in (Subject.predict, Subject.distances, Subject.cost):
            with bind(X) as subject:
                call(subject, subject.rounded(X[: self.shape[2]]))

    def test_a_final_assignment_can_be_inspected_and_followed(self, bind):
        X, k = self.rows("mostly_zero", "float32"), self.shape[2]
        for weights in (None, cases.WEIGHTS["whole"](np.random.default_rng(8), len(X))):
            with bind(X, weights) as subject:
                subject.conclude(subject.rounded(X[:k]))
                subject.inspect()
                subject.conclude(subject.assign(subject.rounded(X[: k + 1])))

    def test_seeding_until_every_row_is_on_a_centre(self, bind):
        with bind(self.rows("duplicates")) as subject:
            subject.seed(np.random.default_rng(6), rounds=8)

    @pytest.mark.parametrize("call", ["assign", "conclude", "predict", "cost", "distances", "seed"])
    def test_the_first_reading_refuses_a_bad_value_by_place(self, bind, call):
        row, column = self.shape[0] - 2, self.shape[1] - 1
        for value, word in ((np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")):
            X = self.rows("blobs", "float32")
            centers, X[row, column] = X[:3].copy(), value
            with (
                pytest.raises(ValueError, match=f"{word} at row {row}, column {column}"),
                bind(X) as subject,
            ):
                kernel = subject.kernel
                if call == "seed":
                    kernel.seeder().add(subject.put(centers.astype(np.float64)), 0)
                else:
                    extra = [kernel.block.place.xp.float32] if call == "distances" else []
                    getattr(kernel, call)(subject.put(centers), *extra)

    def test_any_walk_over_any_rows(self, walk):
        n, d, k = self.shape

        @settings(max_examples=self.examples)
        @given(
            kind=st.sampled_from(list(cases.KINDS)),
            dtype=st.sampled_from(self.floats),
            shape=st.tuples(st.integers(1, 2 * n), st.integers(1, 3 * d), st.integers(1, 4 * k)),
            weights=st.sampled_from([None, None, *cases.WEIGHTS]),
            moves=st.lists(st.sampled_from(cases.MOVES), min_size=1, max_size=6),
            seed=st.integers(0, 2**32),
        )
        def check(kind, dtype, shape, weights, moves, seed):
            weights = weights and cases.WEIGHTS[weights](np.random.default_rng(seed), shape[0])
            walk(self.rows(kind, dtype, shape, seed), shape[2], weights, moves, seed)

        check()
