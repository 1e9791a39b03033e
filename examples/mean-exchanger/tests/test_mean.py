import hedgerow
from hedgerow_mean.exchanger import MeanExchanger


def test_keeps_the_exchanger_contract():
    hedgerow.testing.check_exchanger(MeanExchanger)


def test_is_found_through_its_entry_point():
    assert hedgerow.find("exchangers", "mean") is MeanExchanger
