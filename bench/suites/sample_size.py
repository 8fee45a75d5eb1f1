"""Fitting on a sample, against FAISS's default call: 25 iterations on 256 rows a centre.

The sample grows until the cost is no higher than FAISS's, and that fit's time counts. Every time includes the
labels of all rows. Times and costs are means over seeds.
"""

from bench.libraries import seeded_fit
from bench.measure import isolated
from bench.report import Table

ROWS_PER_CENTER = (128, 256, 384, 512)
RECIPE = {"max_iter": 25, "refine": False}


def sampled_fit(workload, seeds, bar):
    X, k = workload.load()
    for rows in ROWS_PER_CENTER:
        row = seeded_fit(workload, "anymeans", seeds, sample_size=rows * k, **RECIPE)
        if row["cost"] <= bar or rows * k >= len(X):
            break
    return row | {"rows a centre": rows}


def run(options):
    seeds = options.seeds or (1 if options.quick else 3)
    table = Table(f"sample_size, max_iter=25, refine=False, seeds: {seeds}")
    for workload in options.workloads():
        theirs = isolated(seeded_fit, workload, "faiss", seeds) if options.pick(["faiss"]) else {}
        if options.pick(["anymeans"]):
            table.add(
                workload.name, "anymeans", isolated(sampled_fit, workload, seeds, theirs.get("cost", 0))
            )
        if theirs:
            table.add(workload.name, "faiss", theirs)
    table.target("time / FAISS's", table.ratios("anymeans", "faiss"), at_most=0.5)
    table.target("cost / FAISS's", table.ratios("anymeans", "faiss", "cost"), at_most=1)
    yield table
