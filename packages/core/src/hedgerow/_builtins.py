"""Core's own plugins. They register as any other package's do."""

from functools import partial

from ._base.hookspecs import Factories
from ._base.plugins import hookimpl


@hookimpl
def hedgerow_readouts() -> Factories:
    from ._nn.readouts import DirectReadout, JoinReadout, PoolReadout, VirtualReadout

    return {"direct": DirectReadout, "virtual": VirtualReadout, "pool": PoolReadout, "join": JoinReadout}


@hookimpl
def hedgerow_tasks() -> Factories:
    from ._data.table import LEVELS
    from ._tasks.classification import Classification
    from ._tasks.hyperedge_prediction.task import HyperedgePrediction
    from ._tasks.multi_label import MultiLabel
    from ._tasks.regression import Regression

    kinds = {"classification": Classification, "multi-label": MultiLabel, "regression": Regression}
    of_labels = {f"{level}-{kind}": partial(task, level) for kind, task in kinds.items() for level in LEVELS}
    return {**of_labels, "hyperedge-prediction": HyperedgePrediction}


@hookimpl
def hedgerow_transforms() -> Factories:
    from ._data.past_sizes import PastSizes
    from ._data.structure import NodeIdentity, Sizes

    def known_labels() -> object:
        from ._fitted.known_labels import KnownLabels  # imports torch, which a mere loader does without

        return KnownLabels()

    def past_labels() -> object:
        from ._fitted.past_labels import PastLabels

        return PastLabels()

    of_structure = {"sizes": Sizes, "past-sizes": PastSizes, "node-identity": NodeIdentity}
    return {**of_structure, "known-labels": known_labels, "past-labels": past_labels}


@hookimpl
def hedgerow_presets() -> Factories:
    return {"default": lambda store, level: {}}
