"""`quantize`, `demo` and `info`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anymeans.cli import _palette

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)


def quantized(cli, image, k, name="in.png", out="out.png", **saving):
    image.save(name, **saving)
    summary = cli.json("quantize", name, "-k", k, "-o", out)
    with Image.open(out) as result:
        assert result.mode == "P"
        return summary, np.asarray(result.convert("RGBA")).astype(int)


@pytest.mark.parametrize("out", ["out.png", "out.gif", "out.bmp", "out.TIF"])
def test_each_pixel_takes_its_nearest_colour(cli, out):
    summary, result = quantized(cli, Image.fromarray(PIXELS[..., :3]), 8, out=out)
    palette = np.array([list(bytes.fromhex(color[1:])) for color in summary["palette"]])
    nearest = ((PIXELS[..., None, :3] - palette) ** 2).sum(-1).min(-1)
    np.testing.assert_array_equal(((result - PIXELS)[..., :3] ** 2).sum(-1), nearest)
    assert summary["error"] == pytest.approx(nearest.mean() ** 0.5)
    assert summary["sizes"] == [(result[..., :3] == color).all(-1).sum() for color in palette]
    assert summary["sizes"] == sorted(summary["sizes"], reverse=True) and len(palette) == 8


def test_common_colours_pull_harder(cli):
    grey = np.array([[0] * 9 + [10, 200]], np.uint8)
    assert quantized(cli, Image.fromarray(grey), 2)[0]["palette"] == ["#010101", "#c8c8c8"]
    assert quantized(cli, Image.fromarray(grey.astype(np.uint16) * 257), 2)[0]["palette"] == [
        "#010101",
        "#c8c8c8",
    ]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_few_colours_are_all_kept(cli, mode):
    image = Image.fromarray(PIXELS // 128 * 200 + 55).convert(mode)
    np.testing.assert_array_equal(quantized(cli, image, 256)[1], image.convert("RGBA"))
    assert "all kept" in cli("quantize", "in.png", "-k", 256)


def test_clear_stays_clear_and_solid_stays_solid(cli):
    pixels = PIXELS.copy()
    pixels[:5, :, 3], pixels[5:12, :, 3] = 0, 255
    summary, result = quantized(cli, Image.fromarray(pixels), 32)
    assert summary["k"] == 32 and (result[:5, :, 3] == 0).all() and (result[5:12, :, 3] == 255).all()
    assert np.abs(result - pixels)[12:, :, 3].mean() < 20
    assert "Write .png" in cli.refuses("quantize", "in.png", "-o", "out.gif")
    assert "-k 2" in cli.refuses("quantize", "in.png", "-k", 1)
    for out in ("out.png", "out.gif"):
        result = quantized(cli, Image.fromarray(pixels[:12]), 4, out=out)[1]
        np.testing.assert_array_equal(result[..., 3], pixels[:12, :, 3])


def test_exif_rotation(cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = PIXELS[..., :3] // 128 * 255
    result = quantized(cli, Image.fromarray(pixels), 8, exif=exif)[1]
    np.testing.assert_array_equal(result[..., :3], np.rot90(pixels, -1))
    with Image.open("out.png") as image:
        assert 0x0112 not in image.getexif()


def test_refusals(cli, monkeypatch):
    image = Image.fromarray(PIXELS)
    image.save("in.png")
    image.save("film.gif", save_all=True, append_images=[image.rotate(180)])
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:900])
    Path("text.png").write_text("not a picture")
    assert "cut short" in cli.refuses("quantize", "cut.png", "-o", "out.png")
    assert "not a picture" in cli.refuses("quantize", "text.png")
    assert "frames" in cli.refuses("quantize", "film.gif")
    assert "overwrite" in cli.refuses("quantize", "in.png", "-o", "in.png")
    assert ".png" in cli.refuses("quantize", "in.png", "-o", "out.jpg")
    assert "256" in cli.refuses("quantize", "in.png", "-k", 257)
    monkeypatch.setattr(_palette, "MAX_PIXELS", 599)
    assert "limit" in cli.refuses("quantize", "in.png")


def test_demo(cli):
    out = cli("demo")
    assert "Zhou Zhihua" in out and "273,280 pixels" in out and "tuned kernel" in out
    assert float(out.split("cost ")[1].split(",")[0]) <= 0.41257  # The textbook's run.
    with Image.open("anymeans-demo.png") as image:
        assert len(image.getcolors(10**7)) > 10_000


def test_info(cli):
    assert cli.json("info")["libraries"]["numpy"] == np.__version__
    assert "threads" in cli("info")
