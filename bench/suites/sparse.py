"""TF-IDF rows against scikit-learn: the same work, and seeded fits. --slow adds fifty times the rows."""

from dataclasses import replace

import numpy as np

from bench.libraries import ITERATIONS, estimator
from bench.measure import isolated, timed
from bench.report import Table
from bench.suites._texts import cost, texts

SAME_WORK = ("anymeans", "anymeans cosine", "scikit-learn")
SEEDED = ("anymeans plain", "anymeans", "scikit-learn")
VARIANTS = {"cosine": {"metric": "cosine"}, "plain": {"refine": False}}


def fit(text, k, library, same_work):
    X, (name, _, variant) = text.load(), library.partition(" ")
    options = VARIANTS.get(variant, {}) | ({"kernel": "tuned"} if name == "anymeans" else {})
    if same_work:
        init = X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)].toarray()
        options |= {"init": init, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}
    make = estimator(name)
    model, row = timed(lambda: make(k, random_state=0, **options).fit(X), warm_slow=name == "anymeans")
    return row | {
        "iterations": model.n_iter_,
        "cost": None if variant == "cosine" else cost(X, model.cluster_centers_, model.labels_),
    }


def run(options):
    cases = texts(options)
    if options.slow:
        cases += [replace(text, times=50) for text in cases]
    for title, libraries in (("same work", SAME_WORK), ("seeded fits", SEEDED)):
        table = Table(f"Sparse rows, {title}")
        for text in cases:
            for k in (20,) if options.quick else (8, 20, 100):
                case = f"{text.name}{f' x {text.times}' if text.times > 1 else ''}, k={k}"
                for library in options.pick(libraries):
                    table.add(case, library, isolated(fit, text, k, library, libraries is SAME_WORK))
        table.target("speed-up on scikit-learn", table.ratios("scikit-learn", libraries[0]), at_least=3)
        yield table
