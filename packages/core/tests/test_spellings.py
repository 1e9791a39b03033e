import unicodedata

import pytest

from hedgerow import respellings


@pytest.mark.parametrize(
    ("known", "texts"),
    [
        (["7", "12", "0"], ["7.0", "12.0", "0.0"]),
        (["7.0", "12.0"], ["7", "12"]),
        (["7", "12"], ["7,00", "12,00"]),
        (["2.50", "3.10"], ["2.5", "3.1"]),
        (["00501", "10001", "20002"], ["501", "10001", "20002"]),
        (["ann", "bob", "17"], ["ANN", "BOB", "17"]),
        (["Ann", "bob", "cy"], ["ann", "bob", "cy"]),
        (["ann", "bob"], ["ann ", "bob\u00a0"]),
        (["José", "Ann", "Bob"], [unicodedata.normalize("NFD", "José"), "Ann", "Bob"]),
        (["2024-01-31"], ["2024-01-31 00:00:00"]),
        (["=a"], ["'=a"]),
    ],
)
def test_a_files_own_spelling_is_matched(known, texts):
    found = respellings([*texts, "stranger"], [*known, "absent"])
    assert found.matched == {text: old for text, old in zip(texts, known, strict=True) if text != old}
    assert not found.doubtful


@pytest.mark.parametrize(
    ("known", "texts", "doubtful"),
    [
        (["7"], ["7", "007"], {"007": "7"}),
        (["1", "2", "7"], ["1", "2", "7.0"], {"7.0": "7"}),
        (["ann"], ["Ann", "ANN"], {"Ann": "ann", "ANN": "ann"}),
        (["7", "007"], ["7.0"], {}),
        (["1", "10"], ["1.000", "100", "1.5"], {}),
    ],
)
def test_what_may_be_another_id_stays_new(known, texts, doubtful):
    assert respellings(texts, known) == ({}, doubtful)
