"""Fitting on a sample, against FAISS's default call: 25 iterations on 256 rows a centre.

Every time includes the labels of all rows. Times and costs are means over seeds.
"""

from bench.libraries import seeded_fit
from bench.measure import isolated
from bench.report import Table

# One recipe for all workloads. The sample is half as large again as FAISS's, because on data with no
# structure the cost depends on little but the size of the sample.
ROWS_PER_CENTER = 384
RECIPE = "anymeans max_iter=25 refine=False"
CALLS = {RECIPE: {"max_iter": 25, "refine": False}, "anymeans": {}, "faiss": {}}


def sampled_fit(workload, name, seeds):
    if name == "faiss":
        return seeded_fit(workload, name, seeds)
    X, k = workload.load()
    size = min(len(X), ROWS_PER_CENTER * k)
    return seeded_fit(workload, "anymeans", seeds, sample_size=size, **CALLS[name]) | {"sample_size": size}


def run(options):
    seeds = options.seeds or (1 if options.quick else 3)
    table = Table(f"sample_size={ROWS_PER_CENTER} * k, seeds: {seeds}")
    for workload in options.workloads():
        for name in options.pick(CALLS):
            table.add(workload.name, name, isolated(sampled_fit, workload, name, seeds))
    table.target("max_iter=25, refine=False: time / FAISS's", table.ratios(RECIPE, "faiss"), at_most=0.5)
    table.target(
        "max_iter=25, refine=False: cost / FAISS's", table.ratios(RECIPE, "faiss", "cost"), at_most=1
    )
    yield table
