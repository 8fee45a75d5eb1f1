"""Whole fits, each library with its own seeding and stopping. Times and costs are means over seeds."""

from bench.libraries import seeded_fit
from bench.measure import isolated
from bench.report import Table

PLAIN, RESTARTS = "anymeans refine=False", "scikit-learn n_init=10"
CALLS = {
    PLAIN: {"refine": False},
    "anymeans": {},
    "scikit-learn": {},
    "faiss": {},
    "superkmeans": {},
    RESTARTS: {"n_init": 10},
}

# Here one fit's cost varies by percents from seed to seed, and fits are quick.
MORE_SEEDS = {"points": 20, "images-few": 4}


def run(options):
    seeds = options.seeds or (1 if options.quick else 3)
    table = Table(f"Whole fit, seeds: {seeds}")
    for workload in options.workloads():
        for name in options.pick(CALLS):
            if name != RESTARTS or options.slow:
                more = 1 if options.quick else MORE_SEEDS.get(workload.name, 1)
                count = 1 if name == RESTARTS else seeds * more
                table.add(
                    workload.name, name, isolated(seeded_fit, workload, name.split()[0], count, **CALLS[name])
                )
    mean = {"over": "geometric mean"}
    table.target(
        "refine=False: speed-up on scikit-learn", table.ratios("scikit-learn", PLAIN), at_least=15, **mean
    )
    table.target(
        "refine=False: cost / scikit-learn's", table.ratios(PLAIN, "scikit-learn", "cost"), at_most=1, **mean
    )
    table.target(
        "default: speed-up on scikit-learn", table.ratios("scikit-learn", "anymeans"), at_least=8, **mean
    )
    table.target(
        "default: cost / n_init=10's, with --slow", table.ratios("anymeans", RESTARTS, "cost"), at_most=1.001
    )
    yield table
