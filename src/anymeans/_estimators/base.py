"""What the estimators share: everything that follows a fit."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from .._apply import Model
from .._core.arrays import Array
from .._result import Clustering, host_state

_OF_LABELS = {
    "labels_": "labels",
    "inertia_": "inertia",
    "cluster_sizes_": "sizes",
    "cluster_inertia_": "cluster_inertia",
}


def _header(X: Any) -> Any:
    """Something with X's columns that scikit-learn can read: it does not know Dask's frames."""
    return X._meta_nonempty if hasattr(type(X), "_meta_nonempty") else X


def _has_columns(X: Any, names: np.ndarray | None, count: int | None) -> bool:
    columns = getattr(X, "columns", None)
    if names is not None or columns is not None:
        return names is not None and columns is not None and list(columns) == names.tolist()
    if type(X) is list:
        return bool(X) and type(X[0]) is list and len(X[0]) == count
    shape = getattr(X, "shape", None)
    return shape is not None and (len(shape) != 2 or shape[1] == count)


class CenterEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    metric: str
    kernel: str
    n_threads: int | None
    random_state: Any
    cluster_centers_: Array

    def _seed(self) -> Any:
        return check_random_state(None) if self.random_state is None else self.random_state

    def _keep_columns(self, X: Any, n_features: int) -> None:
        if type(X) is np.ndarray or hasattr(type(X), "tocsr"):
            self.__dict__.pop("feature_names_in_", None)
        else:
            validate_data(self, _header(X), skip_check_array=True)
        self.n_features_in_ = n_features

    def _keep_labels(self, result: Clustering | None) -> None:
        for name, field in _OF_LABELS.items():
            if result is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, getattr(result, field))

    def _model(self, X: Any) -> Model:
        """The current centres, once X's columns are known to be the fitted ones."""
        state = self.__dict__
        if "cluster_centers_" not in state:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        # scikit-learn's check takes longer than a one-row prediction, so skip it where it cannot object.
        if not _has_columns(X, state.get("feature_names_in_"), state.get("n_features_in_")):
            validate_data(self, _header(X), reset=False, skip_check_array=True)
        return Model(self.cluster_centers_, self.metric, self.kernel, self.n_threads)

    def predict(self, X: Any) -> Array:
        """The nearest centre to each row, as int32 in X's library."""
        return self._model(X).predict(X)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre: Euclidean, 1 - cos, or Manhattan."""
        return self._model(X).distances(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of X against the fitted centres."""
        return -self._model(X).cost(X, sample_weight)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return the rows' labels."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return the rows' distances to the centres."""
        return self.fit(X, sample_weight=sample_weight)._model(X).distances(X)

    @property
    def _n_features_out(self) -> int:
        return int(np.shape(self.cluster_centers_)[0])

    def __getstate__(self) -> dict[str, Any]:
        return host_state(super().__getstate__())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "manhattan"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
