from importlib.metadata import EntryPoint

import pytest
import torch

import hedgerow
from hedgerow import PluginError
from hedgerow._base import plugins as _plugins
from hedgerow.testing import check_exchanger, check_model


@pytest.fixture
def installed(monkeypatch, tmp_path):
    """Start a registry whose only entry points are core's and modules with the given sources."""

    def install(**sources):
        points = [EntryPoint("hedgerow-core", "hedgerow._builtins", "hedgerow")]
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(f"import hedgerow\n{source}")
            points.append(EntryPoint(name, name, "hedgerow"))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(_plugins, "entry_points", lambda group: points)
        registry = _plugins.Registry()
        monkeypatch.setattr(_plugins, "_registry", lambda: registry)

    return install


def test_broken_plugins_are_named_and_take_no_other_down(installed):
    hook = "@hedgerow.hookimpl\ndef hedgerow_{}():\n    return {}".format
    installed(
        a_clashing=hook("readouts", "{'pool': dict, 'extra': dict}"),
        crashing="raise ImportError('no such library')",
        misspelt=hook("readuots", "{}"),
        raising=hook("readouts", "1 / 0"),
        shapeless=hook("readouts", "['pool']"),
        sound=hook("readouts", "{'sound': dict}"),
    )
    readouts = hedgerow.plugins("readouts")
    assert [readouts[name].plugin for name in ("pool", "extra", "sound")] == ["hedgerow-core", "a_clashing", "sound"]
    named = sorted(problem.split("'")[1] for problem in hedgerow.plugin_problems())
    assert named == ["a_clashing", "crashing", "misspelt", "raising", "shapeless"]


@pytest.mark.parametrize(
    ("ask", "package"),
    [
        (lambda: hedgerow.find("models", "hmp"), "hedgerow-models"),
        (lambda: hedgerow.find("exchangers", "switch"), "hedgerow-exchangers"),
        (lambda: hedgerow.load("cora"), "hedgerow-datasets"),
    ],
)
def test_asking_for_what_is_not_installed_names_the_package(installed, ask, package):
    installed()
    with pytest.raises(hedgerow.HedgerowError, match=package):
        ask()


def test_registering_again_replaces_and_unregistering_removes():
    for factory in (dict, list):
        hedgerow.register("notebook", datasets={"mine": factory})
    assert hedgerow.find("datasets", "mine") is list
    hedgerow.unregister("notebook")
    assert "mine" not in hedgerow.plugins("datasets")


def test_a_datasets_options_are_typed_and_checked():
    def chain(length: int = 1, closed: bool = True):
        return hedgerow.Hypergraph([0] * (length + closed), range(length + closed))

    hedgerow.register("chains", datasets={"chain": chain})
    assert hedgerow.load("chain", length="3", closed="no").count("node") == 3
    with pytest.raises(hedgerow.HedgerowError, match="Did you mean 'length'"):
        hedgerow.load("chain", lenght=3)
    hedgerow.unregister("chains")


def exchanger_that(forward):
    class Faulty(hedgerow.Exchanger):
        def __init__(self, width):
            super().__init__()
            self.drawn = torch.randn(width)

        def forward(self, x, segments):
            return forward(self, x, segments)

    return Faulty


@pytest.mark.parametrize(
    ("forward", "rule"),
    [
        (lambda _, x, segments: segments.mean(x), "input's shape"),
        (lambda _, x, segments: x.mul_(2), "must not be changed"),
        (lambda _, x, segments: x + torch.randn_like(x), "must not be random"),
        (lambda _, x, segments: x[segments.order], "Shuffling"),
        (lambda _, x, segments: x - x.mean(0), "other segments"),
        (lambda self, x, segments: x + self.drawn, "state dict"),
    ],
)
def test_check_exchanger_catches_each_broken_rule(forward, rule):
    with pytest.raises(AssertionError, match=rule):
        check_exchanger(exchanger_that(forward))


def test_an_exchanger_of_the_wrong_shape_is_named_in_training(planted):
    hedgerow.register("hasty", exchangers={"pooled": exchanger_that(lambda _, x, segments: x[:1])})
    with pytest.raises(PluginError, match="'pooled' of plugin 'hasty' must return its input's shape"):
        hedgerow.train(planted("node"), model="toy", exchanger="pooled")
    hedgerow.unregister("hasty")


def test_check_model_passes_a_sound_model_and_catches_one_that_reads_positions(toy_plugin):
    class Positional(toy_plugin):
        def forward(self, batch):
            h = super().forward(batch).incidence
            return hedgerow.States(incidence=h + torch.arange(len(h))[:, None])

    check_model(toy_plugin)
    with pytest.raises(AssertionError, match="Shuffling"):
        check_model(Positional)


class Amount(hedgerow.Task):
    level, selection, outputs = "node", "negative_error", 1

    def fit(self, labels):
        pass

    def targets(self, labels):
        return torch.tensor(labels.texts().astype("float32"))

    def loss(self, outputs, targets):
        return (outputs[:, 0] - targets).square().mean()

    def metrics(self, outputs, targets):
        return {"negative_error": -float((outputs[:, 0] - targets).abs().mean())}

    def predictions(self, outputs, **options):
        return {"prediction": outputs[:, 0].numpy()}


def test_a_task_trains_without_labels_as_inputs_or_is_told_what_it_lacks(planted):
    lacking = type("Lacking", (Amount,), {"loss": hedgerow.Task.loss})
    preset = {"labels": lambda store, level: {"transforms": ("sizes", "known-labels"), "lr": 0.03, "epochs": 30}}
    hedgerow.register("amounts", tasks={"amount": Amount, "lacking": lacking}, presets=preset)
    data = planted("node").replace("node", labels=[0, 2] * 60)
    try:
        run = hedgerow.train(data, model="toy", task="amount", preset="labels")
        assert run.settings["transforms"] == ("sizes",)
        assert run.scores()["negative_error"] > -0.5 > run.scores().constant["negative_error"]
        with pytest.raises(hedgerow.HedgerowError, match="lacks `as_inputs`"):
            hedgerow.train(data, model="toy", task="amount", transforms="known-labels")
        with pytest.raises(hedgerow.PluginError, match="lacks loss"):
            hedgerow.train(data, model="toy", task="lacking")
    finally:
        hedgerow.unregister("amounts")
