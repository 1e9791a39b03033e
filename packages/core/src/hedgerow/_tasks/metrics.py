"""The metrics and the calibration that tasks share."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch.nn.functional as F
from torch import Tensor


def f1_scores(hits: Tensor, given: Tensor, true: Tensor) -> dict[str, float]:
    """From each class's counts of right answers, of answers and of true items. Absent classes do not count."""
    present = given + true > 0
    if not present.any():
        return {"micro_f1": 1.0, "macro_f1": 1.0}
    f1 = (2 * hits.double() / (given + true))[present]
    return {"micro_f1": 2 * int(hits.sum()) / int((given + true).sum()), "macro_f1": float(f1.mean())}


def class_scores(counts: pd.DataFrame) -> pd.DataFrame:
    """From the same counts by class: precision, recall, F1 and the number of items, with the largest class first."""
    items, given, hits = (counts[name].astype(int) for name in ("items", "given", "hits"))
    scores = {"precision": hits / given, "recall": hits / items, "F1": 2 * hits / (items + given), "items": items}
    return pd.DataFrame(scores)[items + given > 0].sort_index().sort_values("items", ascending=False, kind="stable")


def ranking_scores(scores: Tensor, positive: Tensor) -> dict[str, float]:
    """AUROC, in which a tie counts half, and average precision, in which tied items are found together."""
    _, rank, tied = (-scores).cpu().unique(return_inverse=True, return_counts=True)
    hits = rank[positive.cpu()].bincount(minlength=len(tied)).double()
    misses, found = tied - hits, hits.cumsum(0)
    return {
        "auroc": float(misses @ (found - hits / 2) / (hits.sum() * misses.sum())),
        "average_precision": float(hits @ (found / tied.cumsum(0)) / hits.sum()),
    }


def best_temperature(loss: Callable[[float, float], Tensor], items: int) -> float:
    """Temperature scaling (Guo et al. 2017), for a loss that takes a temperature and a label smoothing.

    Targets are smoothed as by Platt (1999), or a few validation items, all right, would imply certainty.
    """
    return float(min(np.geomspace(1 / 8, 8, 97), key=lambda t: float(loss(t, 1 / (items + 2)))))


def best_binary_temperature(logits: Tensor, targets: Tensor) -> float:
    def loss(temperature: float, smoothing: float) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits / temperature, targets + smoothing * (0.5 - targets))

    return best_temperature(loss, len(targets))
