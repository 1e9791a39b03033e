"""Logistic or ridge regression: the model to beat where labels are few and features many."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from hedgerow import Estimator, ItemFeatures, Labelled, Matrix, at_least

# The inverse penalties that are tried in turn, while the validation loss falls.
_STRENGTHS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
# How long the dense columns are together, beside a bag of words of length 1. Few rows take the first alone.
_DENSE_LENGTHS, _FEW_ROWS = (0.5, 4), 1000
_MOST_WEIGHTS, _MOST_ENTRIES = 2**21, 2**23
_UNSEEN_LOGIT = -10

Weights = tuple[NDArray[Any], NDArray[Any]]


@attrs.frozen(kw_only=True)
class LinearSettings:
    """The settings of the linear model.

    Attributes:
        strength: scikit-learn's C, the inverse of the L2 penalty. With 0, validation chooses it.
    """

    strength: float = at_least(0, default=0.0)


class Linear(Estimator):
    """Y = X W + b, with an L2 penalty on W. Columns that are mostly filled are standardised, and bags of words not."""

    Settings = LinearSettings
    is_baseline = True
    most_to_blend = 256

    def estimate(self, x: ItemFeatures) -> NDArray[np.float32]:
        return _outputs(x, self.state)

    def fit(self, training: Labelled, validation: Labelled | None, seed: int) -> None:
        rows = np.random.default_rng(seed).permutation(len(training.x))
        rows = rows[: max(_FEW_ROWS, len(rows) * _MOST_ENTRIES // max(training.x.filled().sum(), 1))]
        design = _Design(training.x[rows], _MOST_WEIGHTS // self.width)
        has_choice = validation is not None and len(rows) > _FEW_ROWS and len(design.bags) > 0
        strengths = _STRENGTHS if validation and not self.settings.strength else [self.settings.strength or 1]
        tried: list[tuple[float, dict[str, Any]]] = []
        for length in _DENSE_LENGTHS if has_choice else _DENSE_LENGTHS[:1]:
            last_loss = np.inf
            for weights in self._path(design.matrix(length), training.y[rows], strengths):
                state = design.unscaled(*weights, length)
                loss = validation.loss(_outputs(validation.x, state)) if validation else 0
                tried = [min([*tried, (loss, state)], key=lambda pair: pair[0])]
                if loss > last_loss:
                    break
                last_loss = loss
        self.state = tried[0][1]

    def _path(self, x: Matrix, y: NDArray[Any], strengths: Sequence[float]) -> Iterator[Weights]:
        """W and b for each strength."""
        from sklearn.linear_model import Ridge

        if self.objective == "classes":
            yield from _logistic_path(x, y, self.width, strengths)
        elif self.objective == "labels":
            paths = (_logistic_path(x, column.astype(int), 2, strengths) for column in y.T)
            for fits in zip(*paths, strict=True):
                weights, biases = (np.diff(np.stack(parts, -2))[..., 0] for parts in zip(*fits, strict=True))
                yield weights, biases
        else:
            for ridge in (Ridge(alpha=1 / strength, solver="lsqr").fit(x, y) for strength in strengths):
                yield ridge.coef_.reshape(self.width, -1).T, ridge.intercept_


def _outputs(x: ItemFeatures, state: Any) -> NDArray[np.float32]:
    return np.asarray(x @ state["weight"] + state["bias"])


def _logistic_path(x: Matrix, y: NDArray[Any], classes: int, strengths: Sequence[float]) -> Iterator[Weights]:
    """Each fit starts from the one before, so none needs many steps. The rows may lack some classes."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model, seen = LogisticRegression(warm_start=True, tol=1e-5, max_iter=15), np.unique(y)
    for strength in strengths:
        weight, bias = np.zeros((x.shape[1], classes)), np.full(classes, _UNSEEN_LOGIT, float)
        bias[seen] = 0
        if len(seen) > 1:
            penalty = {"alpha": 1 / strength} if hasattr(model, "alpha") else {"C": strength}  # renamed in 1.10
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", category=ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                model.set_params(**penalty).fit(x, y)
            fitted = seen[-len(model.coef_) :]  # of two classes, the first keeps zeros
            weight[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
        yield weight, bias


class _Design:
    """The columns that are most often filled: the `dense` ones, which are standardised, and then the `bags`."""

    def __init__(self, features: ItemFeatures, most_columns: int) -> None:
        filled = features.filled()
        used = np.sort(np.argsort(-filled, kind="stable")[:most_columns])
        is_dense = 2 * filled[used] >= len(features)
        self.width, self.dense, self.bags = len(filled), used[is_dense], used[~is_dense & (filled[used] > 0)]
        x = features.dense(self.dense)
        self.mean, spread = x.mean(0), x.std(0)
        self.scale = 1 / np.where(spread > 1e-6, spread, np.inf) / max(len(self.dense), 1) ** 0.5
        self.standardised = ((x - self.mean) * self.scale).astype(np.float32)
        # A sparse product costs about three times as much for each entry.
        self.is_sparse = 3 * filled[used].sum() < len(features) * (len(self.dense) + len(self.bags))
        self.others = features.sparse(self.bags) if self.is_sparse else features.dense(self.bags)

    def matrix(self, length: float) -> Matrix:
        from scipy import sparse

        if self.is_sparse:
            return sparse.hstack([sparse.csr_array(length * self.standardised), self.others], format="csr")
        # scikit-learn refuses a matrix without columns.
        return np.hstack([length * self.standardised, self.others, np.zeros((len(self.others), 1), np.float32)])

    def unscaled(self, weight: NDArray[Any], bias: NDArray[Any], length: float) -> dict[str, Any]:
        """From W and b for `matrix`, those for the features as they are."""
        whole = np.zeros((self.width, weight.shape[1]), np.float32)
        of_dense, of_bags, _ = np.split(weight, np.cumsum([len(self.dense), len(self.bags)]))
        whole[self.dense], whole[self.bags] = of_dense * length * self.scale[:, None], of_bags
        return {"weight": whole, "bias": (bias - self.mean @ whole[self.dense]).astype(np.float32)}
