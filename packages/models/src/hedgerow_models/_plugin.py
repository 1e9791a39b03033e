"""This package's entry point."""

import hedgerow


@hedgerow.hookimpl
def hedgerow_models() -> hedgerow.Factories:
    import hedgerow_models as models

    return {
        "hmp": models.HMP,
        "hypergt": models.HyperGT,
        "alldeepsets": models.AllDeepSets,
        "allset-transformer": models.AllSetTransformer,
        "mlp": models.MLP,
        "linear": models.Linear,
        "trees": models.Trees,
        "hgnn": models.HGNN,
        "hcha": models.HCHA,
        "hnhn": models.HNHN,
        "unigcnii": models.UniGCNII,
        "ed-hnn": models.EDHNN,
        "phenomnn": models.PhenomNN,
        "hypergcn": models.HyperGCN,
        "legcn": models.LEGCN,
        "hypernd": models.HyperND,
        "cegcn": models.CEGCN,
        "cegat": models.CEGAT,
        "han": models.HAN,
        "conhd": models.CoNHD,
        "whatsnet": models.WHATsNet,
        "hst": models.HST,
        "hat": models.HAT,
        "hnn": models.HNN,
    }


@hedgerow.hookimpl
def hedgerow_presets() -> hedgerow.Factories:
    from .presets.default import DEFAULT, USUAL
    from .presets.paper import PAPER

    defaults = {f"{model}:default": DEFAULT.get(model, USUAL) for model in (*PAPER, *DEFAULT)}
    return defaults | {f"{model}:paper": preset for model, preset in PAPER.items()}


@hedgerow.hookimpl
def hedgerow_studies() -> hedgerow.Factories:
    from .studies import STUDIES

    return STUDIES
