"""This package's entry point."""

import hedgerow


@hedgerow.hookimpl
def hedgerow_models() -> hedgerow.Factories:
    from .hmp import HMP

    return {"hmp": HMP}


@hedgerow.hookimpl
def hedgerow_presets() -> hedgerow.Factories:
    from . import hmp_presets

    return {"hmp:default": hmp_presets.default, "hmp:paper": hmp_presets.paper}
