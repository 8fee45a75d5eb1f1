"""How good the clusters are, and the time that takes. Times are totals over all fits.

`--data` names a folder with `sets/NAME.npz` (`X`, and `y` for the labelled sets) and `best_known.csv`
(`dataset`, `k`, `objective`, `proven_optimal`). Without it the labelled sets are generated.
"""

import csv
import time
from itertools import product

import numpy as np

from bench.measure import cost, isolated
from bench.report import Table

OURS, THOROUGH = "anymeans", "anymeans thorough"
CALLS = {
    OURS: {},
    THOROUGH: {"refine": "thorough"},
    "anymeans refine=False": {"refine": False},
    "bkmeans": {},
    "scikit-learn": {},
    "scikit-learn n_init=10": {"n_init": 10},
}
LABELLED = ("s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "d31", "r15", "birch1", "birch2")
GENERATED = ("grid", "spiral", "uneven", "wide")
BUNDLED = ("wine", "breast_cancer", "diabetes", "digits")
PROVEN, OTHER = "proven optima", "other best-known values"


def _generate(name):
    """Gaussian groups of unit spread, far enough apart that the best clustering finds them all."""
    rng = np.random.default_rng(0)
    turn = np.sqrt(np.arange(2, 62) * 2.0)
    centers, sizes = {
        "grid": (5.0 * np.indices((12, 12)).reshape(2, -1).T, 100),
        "spiral": (np.c_[turn * np.cos(3 * turn), turn * np.sin(3 * turn)] * 3, 100),
        "uneven": (12.0 * np.indices((3, 3, 3)).reshape(3, -1).T, rng.choice([40, 200, 1000], 27)),
        "wide": (rng.normal(0, 1.5, (80, 32)), 60),
    }[name]
    y = np.repeat(np.arange(len(centers)), sizes)
    return centers[y] + rng.normal(size=(len(y), centers.shape[1])), y


def _load(folder, name):
    if folder is not None:
        with np.load(folder / "sets" / f"{name}.npz") as arrays:
            return arrays["X"].astype(np.float64), arrays.get("y")
    if name in GENERATED:
        return _generate(name)
    from sklearn import datasets

    X = getattr(datasets, f"load_{name}")().data
    return X / np.maximum(X.std(axis=0), 1e-9) if name != "digits" else X, None


def _fitter(call):
    """A warmed-up function of X, k and a seed, which gives the centres and the time they took."""
    library = call.split()[0]
    if library == "anymeans":
        from anymeans import KMeans
    elif library == "bkmeans":
        from bkmeans import BKMeans as KMeans
    else:
        from sklearn.cluster import KMeans

    def fit(X, k, seed):
        began = time.perf_counter()
        centers = KMeans(n_clusters=k, random_state=seed, **CALLS[call]).fit(X).cluster_centers_
        return centers, time.perf_counter() - began

    rng = np.random.default_rng(0)
    for d in (2, 40):
        X = rng.random((500, d))
        if library == "anymeans":  # a fresh process would put off loading the tuned kernel
            KMeans(20, kernel="tuned").fit(X)
        fit(X, 3, 0)
    return fit


def centroid_index(centers, truth):
    """How many centres of one set are the nearest of none in the other, whichever way is worse."""
    gaps = ((centers[:, None] - truth) ** 2).sum(axis=2)
    return len(truth) - min(len(set(gaps.argmin(axis=axis))) for axis in (0, 1))


def recovery(call, folder, names, seeds):
    """Job: for each labelled set, the share of runs that find every cluster."""
    fit, sets = _fitter(call), {}
    for name in names:
        X, y = _load(folder, name)
        truth = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        runs = [fit(X, len(truth), seed) for seed in range(seeds)]
        found = [centroid_index(centers, truth) == 0 for centers, _ in runs]
        sets[name] = {"seconds": sum(seconds for _, seconds in runs), "all found, %": 100 * np.mean(found)}
    return {"sets": sets}


def costs(call, folder, problems, seeds):
    """Job: the cost for each problem, a set's name with a k, and each seed."""
    fit, table, total = _fitter(call), [], 0.0
    for name, k in problems:
        X, _ = _load(folder, name)
        runs = [fit(X, k, seed) for seed in range(seeds)]
        table.append([cost(X, centers) for centers, _ in runs])
        total += sum(seconds for _, seconds in runs)
    return {"seconds": total, "costs": table}


def _with_gaps(row, best):
    if "costs" not in row:
        return row
    gaps = np.array(row.pop("costs")) / np.array(best)[:, None] - 1
    return row | {"mean gap, %": 100 * float(gaps.mean()), "reached, %": 100 * float((gaps <= 1e-4).mean())}


def _time_against_bkmeans(table):
    ours, theirs = table.column(OURS), table.column("bkmeans")
    return sum(ours.values()) / sum(theirs.values()) if ours and ours.keys() == theirs.keys() else None


def _labelled(options, calls):
    seeds = options.seeds or (1 if options.quick else 10)
    names = LABELLED if options.data else GENERATED
    table = Table(f"Labelled sets, seeds: {seeds}")
    names = options.cases(names, names[:1])
    rows = {call: isolated(recovery, call, options.data, names, seeds) for call in calls if names}
    for name, (call, row) in product(names, rows.items()):
        table.add(name, call, row["sets"][name] if "sets" in row else row)
    table.target(
        "runs that find every cluster, %", table.column(OURS, "all found, %"), at_least=99, over="mean"
    )
    table.target("total time / bkmeans's", _time_against_bkmeans(table), at_most=0.5)
    return table


def _published(options, calls, seeds):
    with (options.data / "best_known.csv").open(newline="") as file:
        published = list(csv.DictReader(file))[:: 10 if options.quick else 1]
    table = Table(f"Published values, seeds: {seeds}")
    for case in options.cases((PROVEN, OTHER)):
        rows = [row for row in published if (row["proven_optimal"] == "true") == (case == PROVEN)]
        problems = [(row["dataset"], int(row["k"])) for row in rows]
        for call in calls:
            if call != THOROUGH or case == PROVEN or options.slow:
                row = isolated(costs, call, options.data, problems, seeds)
                table.add(case, call, _with_gaps(row, [float(row["objective"]) for row in rows]))
    gap, reached = table.column(OURS, "mean gap, %"), table.column(OURS, "reached, %")
    table.target("proven optima: mean gap, %", gap.get(PROVEN), at_most=0.15)
    table.target("proven optima: reached, %", reached.get(PROVEN), at_least=80)
    table.target("the same when thorough", table.column(THOROUGH, "reached, %").get(PROVEN), at_least=98)
    table.target("other values: mean gap, %", gap.get(OTHER), at_most=-0.3)
    table.target("total time / bkmeans's", _time_against_bkmeans(table), at_most=1)
    return table


def _bundled(options, calls, seeds):
    table = Table(f"scikit-learn's tables, against the lowest cost that any call found, seeds: {seeds}")
    for name in options.cases(BUNDLED, BUNDLED[:1]):
        problems = [(name, k) for k in (3, 6, 12, 25, 50)]
        rows = {call: isolated(costs, call, None, problems, seeds) for call in calls}
        found = [np.min(row["costs"], axis=1) for row in rows.values() if "costs" in row]
        for call, row in rows.items():
            table.add(name, call, _with_gaps(row, np.min(found, axis=0) if found else None))
    return table


def run(options):
    calls = options.pick([OURS, "bkmeans", "scikit-learn"] if options.quick else CALLS)
    brisk = [call for call in calls if call != THOROUGH or options.slow]
    seeds = options.seeds or (1 if options.quick else 3)
    yield _labelled(options, brisk)
    if options.data:
        yield _published(options, calls, seeds)
    yield _bundled(options, brisk, seeds)
