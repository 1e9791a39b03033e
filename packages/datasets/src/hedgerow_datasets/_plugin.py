"""What this package registers. Each hook imports only its own kind, to keep start-up short."""

from collections.abc import Callable, Mapping
from functools import partial

from hedgerow import Format, IncidenceStore, Transform, hookimpl


@hookimpl
def hedgerow_formats() -> Mapping[str, type[Format]]:
    """The formats, in the order in which they are asked to recognise a source."""
    from ._formats import (
        cat_edge,
        content_edges,
        cornell,
        hdf5,
        hif,
        hmetis,
        hypergcn,
        numbered,
        objects,
        simplices,
        table,
        whatsnet,
        xgi,
        yelp,
    )

    return {
        "hdf5": hdf5.Hdf5,
        "csv": table.Csv,
        "tsv": table.Tsv,
        "parquet": table.Parquet,
        "xlsx": table.Xlsx,
        "table": table.AnyTable,
        "set-lines": table.Baskets,
        "gmt": table.Gmt,
        # Before HIF, which takes every other .json file.
        "xgi": xgi.Xgi,
        "hif": hif.Hif,
        "hmetis": hmetis.Hmetis,
        "simplices": simplices.Simplices,
        "cat-edge": cat_edge.CatEdge,
        "yelp": yelp.Yelp,
        "whatsnet": whatsnet.Whatsnet,
        "cornell": cornell.Cornell,
        "content-edges": content_edges.ContentEdges,
        "hypergcn": hypergcn.HyperGcn,
        "sets": objects.Sets,
        "scipy": numbered.Scipy,
        "hyperedge-index": numbered.HyperedgeIndex,
    }


@hookimpl
def hedgerow_datasets() -> Mapping[str, Callable[..., IncidenceStore]]:
    """The public benchmarks, and the generated Hyperchains."""
    from ._named.benchmarks import load_benchmark
    from ._named.catalogue import CATALOGUE
    from ._named.hyperchains import hyperchains

    return {**{name: partial(load_benchmark, name) for name in CATALOGUE}, "hyperchains": hyperchains}


@hookimpl
def hedgerow_transforms() -> Mapping[str, type[Transform]]:
    """The column encoders and the structural features."""
    from ._transforms import centralities, columns, label_noise, memberships, random_walk, spectral, text, within_order

    return {
        "columns": columns.Columns,
        "text": text.Text,
        "centralities": centralities.Centralities,
        "within-order": within_order.WithinOrder,
        "memberships": memberships.Memberships,
        "spectral": spectral.Spectral,
        "random-walk": random_walk.RandomWalk,
        "label-noise": label_noise.LabelNoise,
    }
