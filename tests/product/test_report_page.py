import shutil

import numpy as np
import pytest
import torch

import hedgerow
from hedgerow_cli import main
from hedgerow_exchangers import Attention, Performer, Switch

LABEL, IMAGE = "<b>$x$</b>", "<img src=a>"
CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(40, 3)), [LABEL, IMAGE] * 20
    nodes = hedgerow.Table(40, ids={"id": [f"<i>{n}</i>" for n in range(40)]}, features=features, labels=labels)
    hyperedges = hedgerow.Table(20, ids={"team": [f"</svg>$^{n}$" for n in range(20)]})
    members = np.concatenate([random.permutation(40), random.permutation(40)])
    return hedgerow.Hypergraph(np.arange(80) // 4, members, nodes=nodes, hyperedges=hyperedges)


def command(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main([str(argument) for argument in arguments])


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_the_page_loads_nothing_and_shows_markup_as_text(data, tmp_path):
    browsers = pytest.importorskip("playwright.sync_api")
    run = tmp_path / "<u>run"
    hedgerow.save(data, tmp_path / "data.h5")
    command("train", tmp_path / "data.h5", "--epochs", 2, "--out", run, "--tensorboard")
    command("report", run, "--hyperedge", "</svg>$^3$")
    assert list(run.glob("tensorboard/events.*"))

    address, requests, complaints = (run / "report.html").as_uri(), [], []
    with browsers.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))  # where a blocked load would show
        page.goto(address)
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert not complaints
        assert page.locator("b, i, u, img, script").count() == 0
        assert page.locator("h1").inner_text() == "<u>run"
        for place in ("#confusion text", "#classes text", "#neighbourhood text", "tbody th"):
            assert any(LABEL in text for text in page.locator(place).all_text_contents()), place
        for title in ("Hyperedge </svg>$^3$", "Attention to each member"):
            assert page.locator("#neighbourhood").get_by_text(title).is_visible()


@pytest.mark.parametrize("kind", [Attention, Performer, Switch])
def test_the_weights_shown_are_those_that_mix_the_values(kind):
    torch.manual_seed(0)
    exchanger, x, asking = kind(16, heads=2).double(), torch.randn(6, 16).double(), torch.tensor([4, 1])
    values = exchanger.qkv(x).unflatten(1, (3, 2, 8))[:, 2].transpose(0, 1)
    mixed = (exchanger.weights(x, asking) @ values).transpose(0, 1).flatten(1)
    expected = exchanger(x, hedgerow.Segments(torch.zeros(6, dtype=torch.int64)))[asking]
    torch.testing.assert_close(exchanger.output(mixed), expected)


def test_the_drawing_has_the_attention_of_the_forward_pass(data):
    run = hedgerow.train(data, epochs=1, layers=2, transforms="")
    for name, weight in run.network.named_parameters():
        weight.data *= 4 if "qkv" in name else 1  # or the attention would be nearly even
    texts = hedgerow.figures.neighbourhood(run, "</svg>$^3$").axes[0].texts
    shown = [text.get_text() for text in texts]
    drawn = np.array(shown[-21:-5], int).reshape(4, 4)

    model, inputs = run.network.model.double(), []  # in float64 nothing is fused, so the hooks are called
    for layer in (model.spread["node"], *model.within_hyperedges):
        layer.exchanger.register_forward_pre_hook(lambda exchanger, given: inputs.append((exchanger, given[0])))
    batch = hedgerow.Batch.of(data, model.virtual)
    batch.features["node"] = batch.features["node"].double()
    model(batch)
    rows = sorted(range(12, 16), key=lambda row: shown.index(f"<i>{data.node_index[row]}</i>"))
    expected = torch.cat([exchanger.weights(x[rows], torch.arange(4)) for exchanger, x in inputs]).mean(0)
    assert np.ptp(drawn) > 5
    np.testing.assert_allclose(drawn, 100 * expected.detach(), atol=0.51)
