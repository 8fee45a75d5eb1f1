"""The command's figures, put together from `anymeans.plot`."""

from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import Image

from anymeans import plot
from anymeans._result import Clustering
from anymeans.cli._rows import Rows


def segments(file: BinaryIO, suffix: str, rows: Rows, result: Clustering) -> None:
    """The clusters and, for a table, what each is like."""
    figure = Figure(figsize=(14 if rows.names else 8, 6), layout="constrained")
    axes = figure.subplots(1, 2 if rows.names else 1, squeeze=False)[0]
    plot.clusters(rows.X, result, feature_names=rows.names, ax=axes[0])
    if rows.names:
        plot.profile(rows.X, result, feature_names=rows.names, ax=axes[1])
    figure.savefig(file, format=suffix[1:].lower(), dpi=110)


def demo(file: BinaryIO, suffix: str, X: np.ndarray, melons: Clustering, photo: Image, poster: Image) -> None:
    figure = Figure(figsize=(15, 3.8), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=[1, 1.2, 1.2])
    plot.clusters(X, melons, feature_names=["density", "sugar"], ax=left)
    left.set_title("Watermelons (Zhou Zhihua, Machine Learning)", loc="left")
    n_colors = len(poster.getcolors() or [])
    for ax, image, title in ((middle, photo, "The photo"), (right, poster, f"{n_colors} colours")):
        ax.imshow(np.asarray(image.convert("RGB")))
        ax.set_title(title, loc="left")
        ax.set_axis_off()
    figure.savefig(file, format=suffix[1:].lower(), dpi=110)
