"""A whole plugin. Once it is installed, `hedgerow train DATA --exchanger mean` uses it."""

import hedgerow


@hedgerow.hookimpl
def hedgerow_exchangers() -> hedgerow.Factories:
    from .exchanger import MeanExchanger  # every command loads this module, and not all of them need torch

    return {"mean": MeanExchanger}
