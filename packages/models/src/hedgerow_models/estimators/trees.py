"""Gradient-boosted trees: the model to beat where labels are many and features are counts and numbers."""

from functools import lru_cache
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray

from hedgerow import Estimator, HedgerowError, Indices, ItemFeatures, Labelled, at_least

_MOST_COLUMNS, _LEAST_FILLED_SHARE = 384, 0.02
_STEPS_IN_A_SPREAD, _LEAST_STEP = 1000, 1e-6
_PATIENCE, _ROUNDS_WITHOUT_VALIDATION = 10, 100


@attrs.frozen(kw_only=True)
class TreesSettings:
    """The settings of the boosted trees.

    Attributes:
        rounds: The most rounds of boosting. Validation stops it sooner.
        leaves: The most leaves of a tree.
        shrinkage: LightGBM's learning rate.
    """

    rounds: int = at_least(1, default=300)
    leaves: int = at_least(2, default=16)
    shrinkage: float = at_least(1e-6, default=0.15)


class Trees(Estimator):
    """LightGBM on the columns that are most often filled. The trees are saved in its text format."""

    Settings = TreesSettings
    is_baseline = True
    most_to_blend = 32  # each round grows a tree for each output

    def estimate(self, x: ItemFeatures) -> NDArray[np.float32]:
        table, threads = _table(x, self.state["columns"], self.state["steps"]), torch.get_num_threads()
        boosters = [_booster(text) for text in self.state["boosters"]]
        outputs = [booster.predict(table, raw_score=True, num_threads=threads) for booster in boosters if len(table)]
        return np.column_stack(outputs or [np.zeros((0, self.width))]).astype(np.float32)

    def fit(self, training: Labelled, validation: Labelled | None, seed: int) -> None:
        filled = training.x.filled()
        ranked = np.argsort(-filled, kind="stable")[:_MOST_COLUMNS]
        columns = np.sort(ranked[filled[ranked] >= min(_LEAST_FILLED_SHARE * len(training.x), filled.max())])
        steps = np.maximum(training.x.dense(columns).std(0) / _STEPS_IN_A_SPREAD, _LEAST_STEP)
        parts = [(_table(part.x, columns, steps), part.y) for part in (training, validation) if part]
        if self.objective == "classes":
            boosters = [self._boosted(parts, {"objective": "multiclass", "num_class": self.width}, seed)]
        else:
            objective = {"objective": "binary" if self.objective == "labels" else "regression"}
            boosters = [
                self._boosted([(x, y[:, k].copy()) for x, y in parts], objective, seed) for k in range(self.width)
            ]
        self.state = {"columns": columns, "steps": steps, "boosters": boosters}

    def _boosted(self, parts: list[tuple[NDArray[Any], NDArray[Any]]], objective: dict[str, Any], seed: int) -> str:
        """`parts` are the training items, and any for validation."""
        import lightgbm

        options = objective | {
            "num_leaves": self.settings.leaves,
            "learning_rate": self.settings.shrinkage,
            "min_data_in_leaf": int(np.clip(len(parts[0][0]) // 100, 5, 60)),
            "lambda_l2": 5,
            "feature_fraction": min(1, max(0.2, 16 / parts[0][0].shape[1])),
            "extra_trees": True,
            "max_bin": 31,
            "bin_construct_sample_cnt": 20_000,
            "seed": seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbose": -1,
        }
        training, *held_out = (lightgbm.Dataset(x, y) for x, y in parts)
        rounds = self.settings.rounds if held_out else min(self.settings.rounds, _ROUNDS_WITHOUT_VALIDATION)
        stopping: list[Any] = [lightgbm.early_stopping(_PATIENCE, verbose=False)] if held_out else []
        return str(lightgbm.train(options, training, rounds, held_out, callbacks=stopping).model_to_string())


def _table(x: ItemFeatures, columns: Indices, steps: NDArray[np.float32]) -> NDArray[np.float32]:
    """In whole steps. A split could otherwise fall between values that differ only by the order of a sum."""
    table = x.dense(columns)
    return np.rint(np.divide(table, steps, out=table), out=table)


@lru_cache(maxsize=64)
def _booster(text: str) -> Any:
    import lightgbm

    try:
        return lightgbm.Booster(model_str=text)
    except lightgbm.basic.LightGBMError as error:
        raise HedgerowError(f"The run's trees are damaged: {error}. Restore the run, or train again.") from error
