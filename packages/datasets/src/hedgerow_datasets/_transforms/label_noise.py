"""The synthetic features of the Congress, Senate, House and Walmart benchmarks."""

from collections.abc import Mapping

import numpy as np

from hedgerow import FitContext, HedgerowError, IncidenceStore, Level, Matrix, Transform, id_hashes, scramble

from ._known_nodes import known_rows, node_keys

_WIDTH = 100


class LabelNoise(Transform):
    """100 node features: the one-hot label plus Gaussian noise, keyed by the run's seed and the node's id.

    By the benchmarks' design this shows test labels too. A node that is new gets the noise alone.
    """

    reads_test_labels = True
    node_width = _WIDTH

    def __init__(self, sigma: float = 1.0) -> None:
        if not 0 <= sigma < np.inf:
            raise HedgerowError(f"label-noise.sigma must be 0 or more, not {sigma!r}.")
        self.sigma = sigma

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        labels = store.table("node").labels
        if labels is None or len(labels.categories) > _WIDTH:
            raise HedgerowError(f"label-noise needs node labels of at most {_WIDTH} classes. Leave it out.")
        self.state = {"seed": int(context.seed), "ids": node_keys(store), "classes": labels.codes.copy()}

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        from scipy.special import ndtri

        keys = id_hashes(store, "node", self.state["seed"])
        bits = np.column_stack([scramble(keys, column) >> np.uint64(12) for column in range(_WIDTH)])
        noise = ndtri((bits + 0.5) / 2**52)
        classes = np.append(self.state["classes"], -1)[known_rows(store, self.state["ids"])]
        return {"node": ((classes[:, None] == np.arange(_WIDTH)) + self.sigma * noise).astype(np.float32)}
