from types import SimpleNamespace

import pytest

import hedgerow
from hedgerow_cli import main

AWKWARD_TEXT = "[bold]x[/bold] :smile: \x1b[2J\x07\u202e"


def _toy(**metadata):
    nodes = hedgerow.Table(3, labels=["plain", AWKWARD_TEXT, None])
    return hedgerow.Hypergraph([0, 0, 1, 1], [0, 1, 1, 2], nodes=nodes, metadata=metadata)


class ToyFormat(hedgerow.Format):
    suffixes = (".toy",)

    def read(self, source):
        return _toy(notes=[source.read_text()])

    def write(self, store, path):
        path.write_text(repr(store))


@pytest.fixture
def loads(tmp_path, monkeypatch):
    """Registers the dataset `toy` and the format `.toy`, and lists the options of each load of the dataset."""
    calls = []

    def dataset(**options):
        calls.append(options)
        return _toy(notes=["Left out the column 'notes'."])

    monkeypatch.chdir(tmp_path)
    hedgerow.register("toy-plugin", datasets={"toy": dataset}, formats={"toy": ToyFormat})
    yield calls
    hedgerow.unregister("toy-plugin")


@pytest.fixture
def cli(loads, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return SimpleNamespace(code=stop.value.code, **capsys.readouterr()._asdict())

    return run
