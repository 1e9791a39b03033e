"""This package's entry point."""

import hedgerow


@hedgerow.hookimpl
def hedgerow_models() -> hedgerow.Factories:
    from . import edge_dependent
    from .allset import AllDeepSets, AllSetTransformer
    from .comparison import catalogue
    from .hmp.model import HMP
    from .hypergt import HyperGT
    from .mlp import MLP

    return {
        "hmp": HMP,
        "hypergt": HyperGT,
        "alldeepsets": AllDeepSets,
        "allset-transformer": AllSetTransformer,
        "mlp": MLP,
        **catalogue.MODELS,
        **edge_dependent.MODELS,
    }


@hedgerow.hookimpl
def hedgerow_presets() -> hedgerow.Factories:
    from . import edge_dependent, family_presets, hmp_presets
    from .comparison import presets

    return {
        "hmp:default": hmp_presets.default,
        "hmp:paper": hmp_presets.paper,
        "hypergt:default": family_presets.hypergt_default,
        "hypergt:paper": family_presets.hypergt_paper,
        "alldeepsets:default": family_presets.alldeepsets_default,
        "alldeepsets:paper": family_presets.allset_paper,
        "allset-transformer:default": family_presets.allset_default,
        "allset-transformer:paper": family_presets.allset_paper,
        "mlp:default": family_presets.mlp_default,
        "mlp:paper": family_presets.mlp_paper,
        **presets.PRESETS,
        **edge_dependent.PRESETS,
    }
