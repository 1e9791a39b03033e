"""Core's own plugins. They register as any other package's do."""

from ._hookspecs import Factories
from ._plugins import hookimpl


@hookimpl
def hedgerow_readouts() -> Factories:
    from ._readouts import DirectReadout, JoinReadout, PoolReadout, VirtualReadout

    return {"direct": DirectReadout, "virtual": VirtualReadout, "pool": PoolReadout, "join": JoinReadout}


@hookimpl
def hedgerow_tasks() -> Factories:
    from ._classification import HyperedgeClassification, IncidenceClassification, NodeClassification

    tasks = NodeClassification, HyperedgeClassification, IncidenceClassification
    return {f"{task.level}-classification": task for task in tasks}


@hookimpl
def hedgerow_transforms() -> Factories:
    from ._structure import NodeIdentity, Sizes

    def known_labels() -> object:
        from ._known_labels import KnownLabels  # imports torch, which a mere loader does without

        return KnownLabels()

    return {"sizes": Sizes, "node-identity": NodeIdentity, "known-labels": known_labels}


@hookimpl
def hedgerow_presets() -> Factories:
    return {"default": lambda store, level: {}}
