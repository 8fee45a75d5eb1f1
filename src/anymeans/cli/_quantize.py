"""`anymeans quantize`."""

from argparse import Namespace
from typing import BinaryIO

from anymeans.cli._outputs import Outputs
from anymeans.cli._palette import Poster, open_picture, quantize
from anymeans.cli._terminal import aligned, count, say, say_json

_FORMATS = {".png": "PNG", ".gif": "GIF", ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF"}


def run(options: Namespace) -> None:
    with Outputs([options.input]) as outputs:
        output = outputs.open("-o", options.output, _FORMATS)
        poster = quantize(open_picture(options.input), options.k, random_state=options.seed)
        if output:
            _save(poster, output, _FORMATS[options.output.suffix.lower()])
    colors = ["#" + color.tobytes().hex()[: 6 if color[3] == 255 else 8] for color in poster.palette]
    (width, height), sizes = poster.image.size, poster.sizes.tolist()
    if options.json:
        shape = {"width": width, "height": height, "colors": poster.n_colors}
        say_json({"k": len(colors), "palette": colors, "sizes": sizes, "error": poster.error} | shape)
        return
    outcome = f"reduced to {len(colors)}, RMS error {poster.error:.1f}" if poster.kernel else "all kept"
    table = [
        [color, f"{size:,}", f"{size / sum(sizes):.1%}"] for color, size in zip(colors, sizes, strict=True)
    ]
    say(f"{width} x {height} pixels, {count(poster.n_colors, 'colour')}, {outcome}", "")
    say(*aligned([["colour", "pixels", "share"], *table], left=[0]))


def _save(poster: Poster, file: BinaryIO, kind: str) -> None:
    alphas = set(poster.palette[:, 3].tolist())
    if not (kind == "PNG" or alphas <= ({0, 255} if kind == "GIF" else {255})):
        raise ValueError(f"{kind} cannot hold this picture's transparency. Write .png.")
    extra = {str(key): value for key, value in poster.image.info.items()}
    if kind == "GIF" and 0 in alphas:
        extra["transparency"] = int(poster.palette[:, 3].argmin())
    # A higher level takes several times as long on a photo, for a few per cent.
    poster.image.save(file, kind, compress_level=3, **extra)
