import pytest

import hedgerow
from hedgerow import HedgerowError


def test_config_overrides_the_preset_and_keywords_override_the_config(planted, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('model = "toy"\nepochs = 2\nwidth = 4\ndropout = 0.2\nexchanger.pooling = "max"\n')
    run = hedgerow.train(planted("node"), config=config, width=6)
    assert [run.settings[key] for key in ("lr", "epochs", "dropout", "width")] == [0.03, 2, 0.2, 6]
    assert run.network.model.exchange[0].pooling == "max"


def test_text_takes_the_settings_type(planted):
    text = {"epochs": "1", "lr": "1e-2", "exchanger.bias": "false", "transforms": "sizes, known-labels"}
    settings = hedgerow.train(planted("node"), model="toy", settings=text).settings
    assert [settings[key] for key in text] == [1, 0.01, False, ("sizes", "known-labels")]


def test_automatic_choices_are_recorded(planted):
    settings = hedgerow.train(planted("node"), model="toy", epochs=1, precision="auto").settings
    assert "auto" not in settings.values()
    assert (settings["task"], settings["readout"], settings["split"]) == ("node-classification", "virtual", "random")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dropuot": 0.1}, "Did you mean 'dropout'"),
        ({"exchanger.poolin": "max"}, "Did you mean 'exchanger.pooling'"),
        ({"exchanger.pooling": "median"}, "one of sum, mean, max"),
        ({"dropout": 1}, "below 1"),
        ({"epochs": 2.5}, "whole number"),
        ({"lr": "nan"}, "above 0"),
        ({"shares": "0.5,0.5"}, "three shares"),
        ({"model": "tyo"}, "no model called 'tyo'"),
        ({"preset": "best"}, "no preset 'best'"),
        ({"task": "hyperedge"}, "needs hyperedge labels"),
        ({"readout": "join"}, "needs incidence labels"),
        ({"device": "quantum"}, "Cannot use the device"),
    ],
)
def test_bad_settings_name_the_cause(planted, settings, cause):
    with pytest.raises(HedgerowError, match=cause):
        hedgerow.train(planted("node"), settings={"model": "toy", **settings})


def test_labels_at_several_levels_need_a_task(planted):
    data = planted("node").replace("hyperedge", labels=planted("hyperedge").hyperedges.labels)
    with pytest.raises(HedgerowError, match="--task"):
        hedgerow.train(data, model="toy")
    assert hedgerow.train(data, model="toy", task="hyperedge", epochs=1).level == "hyperedge"


@pytest.mark.parametrize(
    "text",
    [
        "x = " + "[" * 5000 + "]" * 5000,
        "[" + "a." * 3000 + "a]\nb = 1",
        "model = ['toy']",
        "transforms = [['sizes']]",
        "[[shares]]\na = 1",
    ],
    ids=range(5),
)
def test_a_nested_config_is_one_error(planted, tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(hedgerow.HedgerowError):
        hedgerow.train(planted("node"), config=tmp_path / "config.toml", **{} if "model" in text else {"model": "toy"})
