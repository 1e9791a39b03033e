"""This package's entry point."""

import hedgerow


@hedgerow.hookimpl
def hedgerow_exchangers() -> hedgerow.Factories:
    from . import ISAB, Attention, DeepSets, PastAttention, Performer, Switch

    return {
        "attention": Attention,
        "performer": Performer,
        "switch": Switch,
        "deepsets": DeepSets,
        "isab": ISAB,
        "past": PastAttention,
    }
