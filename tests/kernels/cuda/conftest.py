import pytest


@pytest.fixture
def interpreter():
    pytest.importorskip("triton")
    from tests.kernels.cuda.interpreter import interpreted

    with interpreted() as runner:
        yield runner
