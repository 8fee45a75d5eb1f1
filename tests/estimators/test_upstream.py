"""scikit-learn's own k-means tests, from the installed package, with our classes in place of theirs."""

import inspect
import sys

import pytest

import anymeans

upstream = pytest.importorskip("sklearn.cluster.tests.test_k_means")

# These use private functions or attributes, so they would test scikit-learn and not us.
PRIVATE = {
    "test_euclidean_distance",
    "test_inertia",
    "test_is_same_clustering",
    "test_kmeans_blas_limited_in_openmp_loop",
    "test_kmeans_tol_scaled_by_mean_feature_variance",
    "test_minibatch_reassign",
    "test_minibatch_update_consistency",
    "test_relocate_empty_clusters",
    "test_sample_weight_init",
    "test_sample_weight_zero",
}
# docs/scikit-learn.md gives the reason for each.
DIFFERENT = {"test_kmeans_plusplus_sparse_int64_indices", "test_warning_elkan_1_cluster"}


def _load():
    """Run the module's source afresh, as its decorators name the classes too."""
    import sklearn.cluster

    names = {"__name__": __name__}
    with pytest.MonkeyPatch.context() as patch:
        for name in ("KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"):
            patch.setattr(sklearn.cluster, name, getattr(anymeans, name))
        exec(compile(inspect.getsource(upstream), upstream.__file__, "exec"), names)
    assert names["KMeans"] is anymeans.KMeans
    return {name: test for name, test in names.items() if name.startswith("test_") and name not in PRIVATE}


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture
def global_dtype():
    return "float64"


for _name, _test in _load().items():
    _mark = pytest.mark.xfail(_name in DIFFERENT, reason="differs on purpose", strict=True)
    setattr(sys.modules[__name__], _name, _mark(_test))
