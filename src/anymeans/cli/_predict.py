"""`anymeans predict`."""

from argparse import Namespace

import numpy as np

from anymeans import _store
from anymeans.cli import _labels, _summary, _write
from anymeans.cli._outputs import Outputs
from anymeans.cli._rows import gather


def run(options: Namespace) -> None:
    with Outputs([options.input, options.model]) as outputs:
        output = outputs.open("-o", options.output, _write.SUFFIXES)
        model = _store.load(options.model)
        rows = gather(options, model)
        _write.check_fits(options.output, rows)
        X, labels = _labels.scaled(model.features, rows.X), np.empty(0, np.int32)
        if len(X):
            labels = _labels.assign(model, _labels.on_device(X, options.device), options.threads)
        result = _labels.relabelled(model, labels, X)
        if output:
            _write.write(output, options.output, rows, result, X)
        summary = _summary.summarise(result, rows)
    _summary.report(summary, rows, options)
