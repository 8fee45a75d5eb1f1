"""The same work for every library: 25 iterations on all rows from k distinct rows, and the final labels."""

from bench.libraries import ADAPTERS, PEERS, same_work
from bench.measure import isolated
from bench.report import Table


def run(options):
    table = Table("Same work, 25 iterations")
    for workload in options.workloads():
        for library in options.pick(ADAPTERS):
            table.add(workload.name, library, isolated(same_work, workload, library))
    speedups = table.ratios(PEERS, "anymeans")
    table.target("speed-up on the fastest peer", speedups, at_least=3)
    table.target("speed-up on the fastest peer", speedups, at_least=5, over="geometric mean")
    table.target(
        "portable time / scikit-learn's", table.ratios("anymeans-portable", "scikit-learn"), at_most=3
    )
    yield table
