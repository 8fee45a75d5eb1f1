import io
from dataclasses import replace

import dask.array as da
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_samples

import anymeans
from anymeans import plot
from anymeans._result import Features

CLASSES = np.arange(90) % 3
X = (
    np.random.default_rng(0).normal(size=(90, 4))
    + np.array([[0, 0, 0, 0], [12, 0, 3, 0], [0, 7, 0, 1]])[CLASSES]
)
FLAT = X[:, :2]


def fit(rows, k=3, **options):
    return anymeans.kmeans(rows, k, **{"random_state": 0, "refine": False, "kernel": "portable"} | options)


def axes(*shape):
    return Figure().subplots(*shape)


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return ax


def dots(ax, layer=0):
    """A layer's points in sorted order, and their colours."""
    points = np.asarray(ax.collections[layer].get_offsets())
    order = np.argsort(points[:, 0])
    return points[order], ax.collections[layer].get_facecolors()[order]


def test_clusters_draws_each_row_and_centre(backend):
    rows = backend.put(FLAT)
    result, ax = fit(rows), axes()
    assert plot.clusters(rows, result, ax=ax) is ax
    points, colors = dots(ax)
    order = np.argsort(FLAT[:, 0])
    np.testing.assert_allclose(points, FLAT[order])
    assert (
        len(np.unique(np.column_stack([colors, CLASSES[order]]), axis=0))
        == len(np.unique(colors, axis=0))
        == 3
    )
    np.testing.assert_allclose(ax.collections[1].get_offsets(), fit(FLAT).centers)


@pytest.mark.parametrize(
    "wrap", [np.asarray, sparse.csr_array, lambda rows: da.from_array(rows, chunks=(40, -1))]
)
@pytest.mark.parametrize("blank_columns", [0, 300])
def test_wide_rows_are_projected_on_their_principal_axes(wrap, blank_columns):
    rows = np.pad(X, ((0, 0), (0, blank_columns)))
    result, pca = fit(rows), PCA(2, svd_solver="full").fit(rows)
    ax = plot.clusters(wrap(rows), result, ax=axes())
    expected = pca.transform(rows)
    np.testing.assert_allclose(dots(ax)[0], expected[np.argsort(expected[:, 0])], atol=1e-8)
    np.testing.assert_allclose(ax.collections[1].get_offsets(), pca.transform(result.centers), atol=1e-8)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()


def test_many_rows_become_one_image_that_shows_a_lone_row():
    rows = np.vstack([np.random.default_rng(0).random((30_000, 2)), [[3, 3]]])
    ax = plot.clusters(rows, rows[:, 0] > 2, ax=axes())
    image = ax.images[0].get_array()
    assert not ax.collections
    corner = image[len(image) // 2 :, len(image) // 2 :]
    (lone,) = corner[corner[..., 3] > 0]
    assert lone[3] >= 0.4
    np.testing.assert_allclose(lone[:3], matplotlib.colors.to_rgb("tab:orange"))


@pytest.mark.parametrize(
    ("rows", "k"),
    [(X[:, :1], 3), (X, 1), (X, 15), (X, 45), (X[:1], 1), (np.ones((5, 3)), 1), (np.ones((30_000, 2)), 1)],
)
def test_odd_shapes_render(rows, k):
    result = fit(rows, k)
    assert len(rendered(plot.clusters(rows, result, ax=axes())).collections[-1].get_offsets()) == k
    assert rendered(plot.profile(rows, result, ax=axes())).images[0].get_array().shape == (rows.shape[1], k)


@pytest.mark.parametrize("draw", [plot.clusters, plot.profile, plot.silhouettes])
def test_users_text_stays_text(draw):
    names = [r"$\oops$", "_$a^$", "two\nlines\x00"]
    frame = pd.DataFrame(FLAT, columns=[r"$\worse$", "from $1 to $2"])
    ax = rendered(draw(frame, fit(frame), cluster_names=names, ax=axes()))
    texts = [text for text in ax.figure.findobj(Text) if "$" in text.get_text()]
    assert not any(text.get_parse_math() for text in texts)
    wanted = names[:2] + ([] if draw is plot.silhouettes else list(frame))
    assert all(any(name in text.get_text() for text in texts) for name in wanted)


def test_a_saved_models_columns_and_scaling_are_applied():
    features = Features(("a", "b"), np.array([1.0, 2.0]), np.array([10.0, 0.5]))
    model = replace(fit(FLAT), labels=None, features=features)
    raw = FLAT * features.scale + features.offset
    frame = pd.DataFrame({"b": raw[:, 1], "note": "text", "a": raw[:, 0]})
    ax = plot.clusters(frame, model, ax=axes())
    np.testing.assert_allclose(dots(ax)[0], FLAT[np.argsort(FLAT[:, 0])])
    assert ax.get_xlabel() == "a"
    written = [float(text.get_text()) for text in plot.profile(frame, model, ax=axes()).texts]
    np.testing.assert_allclose(
        written, (model.centers * features.scale + features.offset).T.ravel(), rtol=0.01
    )


def test_compare_gives_matched_clusters_their_class_colour():
    found = (CLASSES + 1) % 3
    found[:9] = 3
    left, right = plot.compare(X, np.array(["x", "y", "z"])[CLASSES], found, ax=axes(1, 2))
    assert (dots(left)[1] == dots(right)[1]).all(axis=1).sum() == 81
    assert right.get_title("left") == "4 clusters: 90.0% of rows agree"


@pytest.mark.parametrize(
    "wrap", [np.asarray, sparse.csr_array, lambda rows: da.from_array(rows, chunks=(40, -1))]
)
def test_profile_shows_standard_scores_of_the_most_telling_features(wrap):
    rows = X.clip(0)[:, ::-1]
    ax = plot.profile(wrap(rows), CLASSES, feature_names=list("dcba"), max_features=2, ax=axes())
    scores = pd.DataFrame((rows - rows.mean(0)) / rows.std(0)).groupby(CLASSES).mean()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]
    np.testing.assert_allclose(ax.images[0].get_array(), scores[[3, 2]].T)


def test_silhouettes_reach_each_clusters_best_row(backend):
    ax = rendered(plot.silhouettes(backend.put(X), backend.put(CLASSES), ax=axes()))
    values = silhouette_samples(X, CLASSES)
    tips = [shape.get_paths()[0].vertices[:, 0].max() for shape in ax.collections]
    np.testing.assert_allclose(tips, [values[j::3].max() for j in range(3)])
    assert ax.get_title("left") == f"Mean silhouette {values.mean():.2f}"
    assert "sample of 40 rows" in plot.silhouettes(X, CLASSES, sample_size=40, ax=axes()).get_title("left")


def test_cost_follows_the_history_through_refinement():
    model = anymeans.KMeans(
        3, init=[[-1, 0], [1, 0], [6, 99]], refine=True, kernel="portable", random_state=0
    )
    ax = rendered(plot.cost(model.fit(FLAT + np.array([0, 92]) * (CLASSES > 0)[:, None]), ax=axes()))
    lloyd, refined = (line.get_ydata().tolist() for line in ax.lines)
    assert lloyd + refined[1:] == [record.cost for record in model.history_]


@pytest.mark.parametrize(
    ("rows", "title"), [(X, "k = 3"), (X[::3], "No clear clusters"), (CLASSES[:, None], "k = 3")]
)
def test_choose_k_rings_each_scores_best(rows, title):
    choice = anymeans.choose_k(rows, random_state=0, refine=False, kernel="portable")
    ax = rendered(plot.choose_k(choice, ax=axes()))
    rings = [line.get_xdata()[0] for line in ax.lines if line.get_fillstyle() == "none"]
    table = pd.DataFrame(choice.table).set_index("k")
    assert rings == [table.calinski_harabasz.idxmax(), table.bic.idxmin(), table.silhouette.idxmax()]
    assert ax.get_title("left") == title


def test_steps_run_from_the_start_to_the_result(backend):
    panels = plot.steps(backend.put(FLAT), 3, init=FLAT[:9:3], kernel=backend.kernel, ax=axes(1, 3))
    np.testing.assert_allclose(panels[0].collections[1].get_offsets(), FLAT[:9:3])
    np.testing.assert_allclose(panels[-1].collections[1].get_offsets(), fit(FLAT, init=FLAT[:9:3]).centers)
    assert len({panel.get_xlim() for panel in panels}) == 1


@pytest.mark.parametrize(
    "options", [{"refine": False, "n_init": 4}, {"refine": True, "n_init": 1}, {"sample_size": 40}]
)
def test_steps_end_where_kmeans_does(options):
    options = {"init": "random", "random_state": 1, "kernel": "portable"} | options
    last = plot.steps(FLAT, 7, ax=axes(2, 2), **options)[-1]
    np.testing.assert_allclose(last.collections[1].get_offsets(), anymeans.kmeans(FLAT, 7, **options).centers)


def test_animate_writes_a_frame_for_each_step(tmp_path):
    plot.animate(FLAT, 3, tmp_path / "fit.gif", init=FLAT[:9:3], n_frames=3, kernel="portable")
    with Image.open(tmp_path / "fit.gif") as gif:
        assert (gif.format, gif.n_frames) == ("GIF", 3)


def test_a_new_figure_is_made_without_ax():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    drawn = [
        plot.clusters(X, CLASSES),
        plot.compare(X, CLASSES, CLASSES)[0],
        plot.steps(X, 3, kernel="portable")[0],
    ]
    assert all(pyplot.fignum_exists(ax.figure.number) for ax in drawn)
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: plot.clusters(X, CLASSES[1:], ax=ax), "one label for each row"),
        (lambda ax: plot.clusters(FLAT, fit(X), ax=ax), "centres have 4"),
        (lambda ax: plot.clusters(FLAT * np.nan, CLASSES, ax=ax), "NaN at row 0"),
        (lambda ax: plot.clusters(X, CLASSES, ax=ax.figure), "ax must be"),
        (lambda ax: plot.profile(X, CLASSES, feature_names=["a"], ax=ax), "list of 4 names"),
        (lambda ax: plot.compare(X, CLASSES, CLASSES, ax=ax), "pair of axes"),
        (lambda ax: plot.cost(CLASSES, ax=ax), "no history"),
        (lambda ax: plot.choose_k(X, ax=ax), "what anymeans.choose_k returned"),
        (lambda ax: plot.animate(X, 3, "fit.mp4", ax=ax), "must end in .gif"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(axes())
