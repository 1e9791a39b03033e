"""What this package registers. Each hook imports only its own kind, to keep start-up short."""

from collections.abc import Callable, Mapping
from functools import partial

from hedgerow import Format, IncidenceStore, Transform, hookimpl


@hookimpl
def hedgerow_formats() -> Mapping[str, type[Format]]:
    from ._formats import content_edges, cornell, hdf5, hypergcn, whatsnet

    return {
        "hdf5": hdf5.Hdf5,
        "whatsnet": whatsnet.Whatsnet,
        "cornell": cornell.Cornell,
        "content-edges": content_edges.ContentEdges,
        "hypergcn": hypergcn.HyperGcn,
    }


@hookimpl
def hedgerow_datasets() -> Mapping[str, Callable[..., IncidenceStore]]:
    from ._named.benchmarks import load_benchmark
    from ._named.catalogue import CATALOGUE
    from ._named.hyperchains import hyperchains

    return {**{name: partial(load_benchmark, name) for name in CATALOGUE}, "hyperchains": hyperchains}


@hookimpl
def hedgerow_transforms() -> Mapping[str, type[Transform]]:
    from ._transforms import centralities, label_noise, random_walk, within_order

    return {
        "centralities": centralities.Centralities,
        "within-order": within_order.WithinOrder,
        "random-walk": random_walk.RandomWalk,
        "label-noise": label_noise.LabelNoise,
    }
