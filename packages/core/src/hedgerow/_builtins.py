"""Core's own plugins. They register as any other package's do."""

from ._hookspecs import Factories
from ._plugins import hookimpl


@hookimpl
def hedgerow_readouts() -> Factories:
    from ._nn.readouts import DirectReadout, JoinReadout, PoolReadout, VirtualReadout

    return {"direct": DirectReadout, "virtual": VirtualReadout, "pool": PoolReadout, "join": JoinReadout}


@hookimpl
def hedgerow_tasks() -> Factories:
    from ._candidates.task import HyperedgePrediction
    from ._tasks.classification import HyperedgeClassification, IncidenceClassification, NodeClassification
    from ._tasks.multi_label import HyperedgeMultiLabel, IncidenceMultiLabel, NodeMultiLabel
    from ._tasks.regression import HyperedgeRegression, IncidenceRegression, NodeRegression
    from ._tasks.task import Task

    kinds: dict[str, tuple[type[Task], ...]] = {
        "classification": (NodeClassification, HyperedgeClassification, IncidenceClassification),
        "multi-label": (NodeMultiLabel, HyperedgeMultiLabel, IncidenceMultiLabel),
        "regression": (NodeRegression, HyperedgeRegression, IncidenceRegression),
        "prediction": (HyperedgePrediction,),
    }
    return {f"{task.level}-{kind}": task for kind, tasks in kinds.items() for task in tasks}


@hookimpl
def hedgerow_transforms() -> Factories:
    from ._data.structure import NodeIdentity, Sizes

    def known_labels() -> object:
        from ._training.known_labels import KnownLabels  # imports torch, which a mere loader does without

        return KnownLabels()

    return {"sizes": Sizes, "node-identity": NodeIdentity, "known-labels": known_labels}


@hookimpl
def hedgerow_presets() -> Factories:
    return {"default": lambda store, level: {}}
