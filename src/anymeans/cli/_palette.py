"""Reducing a picture's colours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

import anymeans
from anymeans._apply import Model
from anymeans.cli._limits import MAX_PIXELS


@dataclass
class Poster:
    image: Image.Image  # In palette mode.
    palette: np.ndarray  # RGBA rows, the commonest first.
    sizes: np.ndarray
    n_colors: int  # In the original.
    error: float  # The root of the mean squared RGB distance, over the visible pixels.
    kernel: str | None  # None if there was nothing to reduce.


def open_picture(path: Path) -> Image.Image:
    """The picture upright, with eight bits a channel, in RGB or RGBA."""
    too_large = ValueError(
        f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down first."
    )
    with open(path, "rb") as file, catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            image: Image.Image = Image.open(file)
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if getattr(image, "is_animated", False) and image.format != "MPO":
                raise ValueError(f"{path} has several frames or pages. Save the one that you want by itself.")
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not a picture in a known format. Save it as PNG or JPEG.") from None
        except (OSError, SyntaxError) as error:
            raise ValueError(f"{path} is damaged or cut short ({error}).") from error
    if image.mode not in ("RGB", "RGBA", "P"):
        image.info.pop("icc_profile", None)  # It describes channels that the output does not have.
    if image.mode[0] in "IF":  # Pillow would clip these to 255 rather than scale them.
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode.startswith("I;16") else max(values.max(), 255 if values.max() > 1 else 1)
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def quantize(image: Image.Image, k: int, **options: Any) -> Poster:
    """Cluster the distinct colours, weighted by their pixels: the same problem in fewer rows.

    The options are those of `kmeans`.
    """
    pixels = np.frombuffer(image.tobytes("raw", "RGBA" if image.mode == "RGBA" else "RGBX"), "<u4")
    if image.mode == "RGBA":
        pixels = np.where(
            pixels >> 24, pixels, np.uint32(0)
        )  # Whatever lies under full transparency is one colour.
    codes, counts = np.unique(pixels, return_counts=True)
    colors = codes.view(np.uint8).reshape(-1, 4)
    labels: np.ndarray = np.arange(len(colors))
    palette, kernel = colors, None
    if len(colors) > k:
        clear = int(codes[0] == 0)
        if k == clear:
            raise ValueError("Transparency takes one colour of the palette. Give -k 2 or more.")
        palette, labels, kernel = _reduce(colors[clear:], counts[clear:], k - clear, options)
        palette, labels = (
            np.concatenate([colors[:clear], palette]),
            np.concatenate([[0][:clear], labels + clear]),
        )
        labels = labels.astype(np.intp)

    sizes = np.bincount(labels, counts).astype(np.int64)
    order = np.argsort(-sizes, kind="stable")
    palette, sizes, labels = palette[order], sizes[order], np.argsort(order).astype(np.uint8)[labels]
    palette, sizes = palette[sizes > 0], sizes[sizes > 0]
    opaque = bool((colors[:, 3] == 255).all())
    if opaque:
        lookup = np.zeros(2**24, np.uint8)
        lookup[codes & 0xFFFFFF] = labels
        indices = np.concatenate(
            [lookup.take(pixels[i : i + 2**16] & 0xFFFFFF) for i in range(0, len(pixels), 2**16)]
        )
    else:
        indices = labels[np.searchsorted(codes, pixels)]
    poster = Image.frombytes("P", image.size, indices.tobytes())
    poster.putpalette(palette[:, : 3 if opaque else 4].tobytes(), "RGB" if opaque else "RGBA")
    poster.info = {key: image.info[key] for key in ("icc_profile", "dpi") if key in image.info}
    squares = ((colors[:, :3].astype(np.int32) - palette[labels, :3]) ** 2) @ np.ones(3)
    error = (squares @ counts / max(1, int(counts[codes > 0].sum()))) ** 0.5
    return Poster(poster, palette, sizes, len(colors), float(error), kernel)


def _reduce(
    colors: np.ndarray, counts: np.ndarray, k: int, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, str]:
    """A palette for visible RGBA colours, each colour's entry, and the kernel that ran."""
    solid = colors[:, 3] == 255
    if solid.all():
        X = np.ascontiguousarray(colors[:, :3], np.float32)
        result = anymeans.kmeans(X, k, sample_weight=counts, **options)
        centers = result.centers.round()
        # Rounding moves the centres, so each colour looks again for its nearest.
        return (
            np.column_stack([centers, np.full(k, 255)]).astype(np.uint8),
            Model(centers).predict(X),
            result.kernel,
        )
    # A colour matters as far as it shows.
    X = np.column_stack([colors[:, :3] * (colors[:, 3:] / np.float32(255)), colors[:, 3]])
    result = anymeans.kmeans(X, k, sample_weight=counts, **options)
    alpha = result.centers[:, 3:]
    palette = (
        np.column_stack([result.centers[:, :3] * 255 / alpha, alpha]).round().clip(0, 255).astype(np.uint8)
    )
    palette[np.unique(result.labels[solid]), 3] = 255  # What was solid stays solid.
    return palette, result.labels, result.kernel
