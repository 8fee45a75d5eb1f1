"""Checks on the compiled kernels' structs that would cost too much outside the tests."""

import inspect
from functools import cache
from typing import get_args

import numpy as np
import pytest

from anymeans._kernels.cpu.structs import Struct


@cache
def array_fields(struct):
    return {
        name: get_args(kind)[1] for name, kind in inspect.get_annotations(struct).items() if get_args(kind)
    }


def checked(struct, name, value, plain=Struct.__setattr__):
    if dtype := array_fields(type(struct)).get(name):
        if value is None:
            assert not isinstance(getattr(struct, name), np.ndarray), f"let go of {name} with replace"
        elif value is not False:
            assert isinstance(value, np.ndarray) and dtype in (np.uint8, value.dtype), name
    plain(struct, name, value)


@pytest.fixture(autouse=True, scope="module")
def _check_structs():
    Struct.__setattr__ = checked
    yield
    del Struct.__setattr__
