import shutil

import numba
import pytest

import hedgerow


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_compiled_code_is_taken_from_the_cache():
    hedgerow.jit(double)(1)
    again = hedgerow.jit(double)
    assert again(21) == 42
    assert again.stats.cache_hits.total() == 1


def test_a_cache_that_can_be_neither_read_nor_written_is_passed_over(cache):
    compiled = hedgerow.jit(double)
    shutil.rmtree(cache)
    cache.touch()
    assert compiled(21) == 42
