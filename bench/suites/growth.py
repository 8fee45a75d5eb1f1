"""The same work at ten times the rows: time per iteration and memory should grow about tenfold, at most."""

from dataclasses import replace

from bench.libraries import same_work
from bench.measure import isolated
from bench.report import Table
from bench.shapes import Shape

QUICK = Shape(50_000, 16, 32)
SHAPES = [QUICK, Shape(1_000_000, 3, 64), Shape(300_000, 32, 64, "noise"), Shape(100_000, 256, 256)]
FACTORS = {"anymeans n": 1, "anymeans 10n": 10}


def fit(shape):
    row = same_work(shape, "anymeans")
    return row | {"ms per iteration": 1e3 * row["seconds"] / row["iterations"]}


def run(options):
    table = Table("Ten times the rows")
    shapes = {shape.name: shape for shape in SHAPES}
    for case in options.cases(shapes, [QUICK.name]):
        for name in options.pick(FACTORS):
            table.add(case, name, isolated(fit, replace(shapes[case], n=shapes[case].n * FACTORS[name])))
    few, many = FACTORS
    table.target("growth of time per iteration", table.ratios(many, few, "ms per iteration"), at_most=12)
    before, after = table.column(few, "memory"), table.column(many, "memory")
    # Resident memory cannot be told to better than a few megabytes.
    growth = {case: after[case] / max(before[case], 4e6) for case in after if case in before}
    table.target("growth of memory", growth, at_most=12)
    yield table
