"""The same work on generated data of many shapes and kinds. Cases are named ROWSxCOLUMNS-kCLUSTERS."""

from bench.libraries import same_work
from bench.measure import isolated
from bench.report import Table
from bench.shapes import Shape

QUICK = [Shape(50_001, 1, 17), Shape(20_011, 37, 33, "tails"), Shape(2_003, 1_025, 5)]
SHAPES = [
    *QUICK,
    # Columns
    *(Shape(n, d, 50) for n, d in [(500_000, 1), (400_003, 5), (200_000, 17), (100_000, 65), (30_000, 300)]),
    Shape(10_000, 4_096, 50),
    Shape(3_001, 4_096, 2, dtype="float64"),
    # Clusters
    *(Shape(200_000, 24, k) for k in (2, 3, 7, 17, 257)),
    Shape(1_000_000, 2, 2, dtype="float64"),
    Shape(60_000, 48, 4_099),
    Shape(100_000, 2, 16_384),
    Shape(50_000, 32, 16_384),
    # Rows
    Shape(100, 8, 5, dtype="float64"),
    Shape(300, 200, 4),
    Shape(1_000, 8, 5, dtype="float64"),
    Shape(3_000, 1, 2),
    Shape(2_000, 100, 500),
    Shape(10_007, 13, 11, dtype="float64"),
    Shape(30_000, 50, 20),
    # Kinds of data
    *(
        Shape(200_000, d, 100, twist)
        for twist in ("sorted", "tails", "scales", "apart", "duplicates")
        for d in (3, 40)
    ),
    Shape(200_000, 10, 100, "offset", "float64"),
    Shape(2_500, 1_000, 3, "offset", "float64"),
    Shape(220, 2_393, 32, "offset"),
    Shape(100_000, 37, 33, "tails"),
    Shape(4_000, 45, 14, "apart"),
    Shape(100_000, 100, 30, "binary"),
    Shape(200_000, 8, 8, "noise"),
    Shape(20_000, 1_000, 100, "noise", "float64"),
]


def settled(shape, library):
    """A process runs small fits on the portable kernel until they add up. These are the times after that."""
    if library == "anymeans":
        same_work(Shape(100, 2, 2), library, runs=1, kernel="tuned")
    return same_work(shape, library)


def run(options):
    table = Table("Shapes, same work")
    shapes = {shape.name: shape for shape in SHAPES}
    for case in options.cases(shapes, [shape.name for shape in QUICK]):
        for library in options.pick(["anymeans", "scikit-learn"]):
            table.add(case, library, isolated(settled, shapes[case], library))
    table.target("speed-up on scikit-learn", table.ratios("scikit-learn", "anymeans"), at_least=1)
    yield table
