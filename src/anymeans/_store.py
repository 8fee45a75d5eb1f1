"""Saved models: one versioned `.npz` of plain arrays. docs/saved-models.md describes the format."""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ._core.arrays import to_host
from ._core.lloyd import Record
from ._core.metrics import METRICS
from ._result import Clustering, Features

FORMAT, VERSION = "anymeans", 1
MAX_BYTES = 2**32
# Spelled out, so that a field added to the classes cannot change what version 1 means.
_SCALARS = {"inertia": float, "n_iter": int, "converged": bool, "kernel": str, "metric": str}
_HISTORY = [("iteration", "<i8"), ("phase", "<U16"), ("cost", "<f8"), ("shift", "<f8"), ("changed", "<i8")]
# What zipfile, NumPy and json raise on a file that is not what it should be.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError, RuntimeError)
_MISFIT = (AttributeError, KeyError, TypeError, ValueError)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an error."""
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError(f"Cannot write {path}: it is read-only or not a file. Choose another name.")
    draft = target.with_name(f".anymeans-{secrets.token_hex(8)}")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def save(clustering: Clustering, path: str | os.PathLike[str], labels: bool = False) -> None:
    with atomic(path) as file:
        write(clustering, file, labels)


def write(clustering: Clustering, file: BinaryIO, labels: bool = False) -> None:
    if labels and clustering.labels is None:
        raise ValueError("labels=True, but this model was loaded without its labels. Leave labels out.")
    features = clustering.features or Features(None, None, None)
    header = {"format": FORMAT, "version": VERSION, "columns": features.names, "missing": features.missing}
    header |= {name: kind(getattr(clustering, name)) for name, kind in _SCALARS.items()}
    history = [tuple(getattr(record, name) for name, _ in _HISTORY) for record in clustering.history]
    given = {
        "centers": clustering.centers,
        "sizes": clustering.sizes,
        "cluster_inertia": clustering.cluster_inertia,
        "history": np.array(history, _HISTORY),
        "offset": features.offset,
        "scale": features.scale,
        "labels": clustering.labels if labels else None,
    }
    if sum(getattr(array, "nbytes", 0) + 1024 for array in given.values()) > MAX_BYTES:
        raise ValueError(f"The model is over the limit of {MAX_BYTES / 2**30:g} GiB. Save its labels apart.")
    arrays = {name: to_host(array) for name, array in given.items() if array is not None}
    np.savez(file, allow_pickle=False, header=json.dumps(header | {"arrays": list(arrays)}), **arrays)


def load(path: str | os.PathLike[str]) -> Clustering:
    """Open a model from `Clustering.save` or `anymeans fit --model`. Nothing in the file is executed.

    Its arrays are NumPy's, and `predict` takes rows from any backend.

    Examples
    --------
    >>> import anymeans, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     anymeans.kmeans([[0], [1], [9]], 2, init=[[0], [9]]).save(f"{folder}/model.npz")
    ...     model = load(f"{folder}/model.npz")
    >>> model.predict([[2], [8]]).tolist()
    [0, 1]
    """
    with open(path, "rb") as file:
        with _refusing(f"{path} is not an anymeans model, or it is cut short"):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        if size > MAX_BYTES:  # The stated sizes can be trusted, since nothing is unpacked beyond them.
            raise ValueError(f"{path} is over the limit of {MAX_BYTES / 2**30:g} GiB for a model.")
        with _refusing(f"{path} is not an anymeans model, or it is damaged"):
            _expect("header" in archive, "it has no header")
            header = json.loads(archive["header"].item())
            _expect(header["format"] == FORMAT and header["version"] >= 1, "its header is another format's")
        if header["version"] > VERSION:
            raise ValueError(
                f"{path} was saved by a newer anymeans, in format version {header['version']}; this one "
                f"reads up to version {VERSION}. Upgrade anymeans."
            )
        # The header lists the arrays, or damage to the archive's index could lose the scaling unseen.
        with _refusing(f"{path} is damaged"):
            return _clustering(header, {name: archive[name] for name in header["arrays"]})


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE + _MISFIT as error:
        raise ValueError(
            f"{what} ({error}). Use a whole file from Clustering.save or fit --model."
        ) from error


def _expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _clustering(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Clustering:
    def checked(name: str, kinds: str, *shape: int) -> np.ndarray:
        array = arrays[name]
        _expect(
            array.dtype.kind in kinds and array.shape == shape and np.isfinite(array).all(), f"bad {name}"
        )
        return array

    _expect(arrays["centers"].ndim == 2 and arrays["centers"].size, "bad centers")
    k, d = arrays["centers"].shape
    _expect(header["metric"] in METRICS, "unknown metric")
    names, offset, scale, labels = header["columns"], None, None, None
    _expect(names is None or (_are_texts(names) and len(names) == d), "bad columns")
    _expect(_are_texts(header["missing"]), "bad markers")
    if "offset" in arrays or "scale" in arrays:
        offset, scale = checked("offset", "f", d), checked("scale", "f", d)
        _expect(scale.all(), "a scale of zero")
    if "labels" in arrays:
        labels = checked("labels", "i", arrays["labels"].size)
        _expect(labels.min() >= 0 and labels.max() < k, "bad labels")
    features = Features(names and tuple(names), offset, scale, tuple(header["missing"]))
    return Clustering(
        centers=checked("centers", "f", k, d),
        labels=labels,
        sizes=checked("sizes", "iu", k),
        cluster_inertia=checked("cluster_inertia", "f", k),
        history=tuple(Record(*row) for row in arrays["history"].tolist()),
        features=features if names or features.missing or scale is not None else None,
        **{name: kind(header[name]) for name, kind in _SCALARS.items()},
    )
