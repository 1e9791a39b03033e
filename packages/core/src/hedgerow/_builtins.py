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
    from ._tasks.counts.task import IncidenceClassification
    from ._tasks.hyperedge_prediction.task import HyperedgePrediction
    from ._tasks.multi_label import MultiLabel
    from ._tasks.regression import Regression

    kinds = {"classification": Classification, "multi-label": MultiLabel, "regression": Regression}
    of_labels = {f"{level}-{kind}": partial(task, level) for kind, task in kinds.items() for level in LEVELS}
    return {
        **of_labels,
        "incidence-classification": IncidenceClassification,
        "hyperedge-prediction": HyperedgePrediction,
    }


@hookimpl
def hedgerow_transforms() -> Factories:
    from ._data.past_sizes import PastSizes
    from ._data.structure import NodeIdentity, Sizes

    # Those that read labels import torch, which a mere loader does without.
    def known_labels() -> object:
        from ._fitted.known_labels import KnownLabels

        return KnownLabels()

    def label_counts() -> object:
        from ._fitted.label_counts import LabelCounts

        return LabelCounts()

    def label_factors(rank: int = 8) -> object:
        from ._fitted.label_factors import LabelFactors

        return LabelFactors(rank)

    def past_labels() -> object:
        from ._fitted.past_labels import PastLabels

        return PastLabels()

    return {
        "sizes": Sizes,
        "past-sizes": PastSizes,
        "node-identity": NodeIdentity,
        "known-labels": known_labels,
        "label-counts": label_counts,
        "label-factors": label_factors,
        "past-labels": past_labels,
    }


@hookimpl
def hedgerow_formats() -> Factories:
    from ._runs.as_data import RunHistory

    return {"run-history": RunHistory}


@hookimpl
def hedgerow_presets() -> Factories:
    return {"default": lambda store, level: {}}
