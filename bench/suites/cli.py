"""The command as whole processes, against the pandas and scikit-learn scripts that do the same.

The small table is a first run, with an empty kernel cache. The large cases find the kernel compiled.
Costs are worked out from the files written.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.measure import SLOW, process
from bench.report import Table

COMMAND = [sys.executable, "-m", "anymeans"]
TABLE_SCRIPT = """
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
table = pd.read_csv("large.csv", dtype={"id": str})
X = StandardScaler().fit_transform(table.select_dtypes("number"))
model = KMeans(8, random_state=0).fit(X)
table["cluster"] = model.labels_
table["distance"] = ((X - model.cluster_centers_[model.labels_]) ** 2).sum(axis=1) ** 0.5
table.to_csv("out.csv", index=False)
"""
PHOTO_SCRIPT = """
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
photo = Image.open("photo.jpg")
model = KMeans(64, random_state=0).fit(np.asarray(photo, np.float32).reshape(-1, 3))
poster = Image.frombytes("P", photo.size, model.labels_.astype(np.uint8).tobytes())
poster.putpalette(model.cluster_centers_.round().astype(np.uint8).tobytes())
poster.save("out.png")
"""


def write_table(path, n):
    """Customers in overlapping, skewed groups: an identifier, a word, a date and eight measurements."""
    import polars as pl

    rng = np.random.default_rng(0)
    X = rng.normal(0, 1.2, (10, 8))[rng.choice(10, n, p=rng.dirichlet(np.full(10, 3)))] + rng.normal(
        size=(n, 8)
    )
    labels = {
        "id": pl.int_range(n, eager=True).cast(pl.String).str.zfill(8),
        "region": pl.Series(["north", "south", "east", "west"]).gather(rng.integers(4, size=n)),
        "joined": np.datetime64("2020-01-01") + rng.integers(2000, size=n),
    }
    counts = {f"count{i}": (40 + 6 * X[:, i]).astype(int) for i in range(3)}
    amounts = {f"amount{i}": (500 * np.exp(X[:, i] / 4)).round(2) for i in range(3, 8)}
    pl.DataFrame(labels | counts | amounts).write_csv(path)


def write_photo(path, width, height):
    """scikit-learn's two photos side by side, enlarged, with noise like a sensor's."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    small = Image.fromarray(np.concatenate(load_sample_images().images, axis=1))
    pixels = np.asarray(small.resize((width, height), Image.Resampling.BICUBIC))
    noise = 4 * np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=92)


def _table_cost(folder):
    import polars as pl

    table = pl.read_csv(folder / "out.csv")
    values = pl.col("^(count|amount).*$")
    return sum(table.select(((values - values.mean().over("cluster")) ** 2).mean() / values.var(0)).row(0))


def _photo_cost(folder):
    from PIL import Image

    with Image.open(folder / "photo.jpg") as photo, Image.open(folder / "out.png") as poster:
        return 3 * float(np.mean((np.asarray(photo, np.int32) - np.asarray(poster.convert("RGB"))) ** 2))


def _best(command, folder, warm=True):
    """The best of four runs. A peer compiles nothing, so a slow first run of one stands."""
    # Both sides get the bytecode that pip writes when it installs.
    env = {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPYCACHEPREFIX": folder / "bytecode"}
    if not warm:
        process([*command[:2], "import pandas, sklearn.cluster, PIL.Image"], env, folder)
    runs = [process(command, env, folder)]
    if "failed" not in runs[0] and (warm or runs[0]["seconds"] < SLOW):
        runs += [process(command, env, folder) for _ in range(3)]
    return min(runs, key=lambda row: row.get("seconds", 0))


def run(options):
    table, ours = Table("The command"), options.pick(["anymeans"])
    cases = options.cases(["help", "small-table", "large-table", "photo"])
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root)

        def compare(case, arguments, script, cost):
            commands = {
                "anymeans": [*COMMAND, *arguments.split()],
                "scikit-learn": [sys.executable, "-c", script],
            }
            for library in options.pick(commands):
                row = _best(commands[library], folder, warm=library == "anymeans")
                table.add(case, library, row if "failed" in row else row | {"cost": cost(folder)})

        if "help" in cases and ours:
            table.add("help", "anymeans", _best([*COMMAND, "--help"], folder))
        if "small-table" in cases and ours:
            write_table(folder / "small.csv", 200)
            command = [*COMMAND, "fit", "small.csv", "-o", "out.csv"]
            table.add(
                "small-table", "anymeans", process(command, {"NUMBA_CACHE_DIR": folder / "cache"}, folder)
            )
        if "large-table" in cases:
            write_table(folder / "large.csv", 50_000 if options.quick else 1_000_000)
            compare("large-table", "fit large.csv -k 8 -o out.csv", TABLE_SCRIPT, _table_cost)
        if "photo" in cases:
            write_photo(folder / "photo.jpg", *((400, 300) if options.quick else (4000, 3000)))
            compare("photo", "quantize photo.jpg -k 64 -o out.png", PHOTO_SCRIPT, _photo_cost)

    seconds, speedups = table.column("anymeans"), table.ratios("scikit-learn", "anymeans")
    table.target("seconds for --help", seconds.get("help"), at_most=0.3)
    table.target("seconds for 200 rows, choosing k", seconds.get("small-table"), at_most=1.5)
    table.target("speed-up on a million rows", speedups.get("large-table"), at_least=3)
    table.target("speed-up on 12 megapixels", speedups.get("photo"), at_least=10)
    yield table
