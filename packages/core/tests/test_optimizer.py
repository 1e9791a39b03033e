"""The optimisers and schedules, seen through `train` on a weight whose gradients are dictated."""

import numpy as np
import pytest
import torch

import hedgerow

LR = 0.02


@pytest.fixture
def trained(planted, toy_plugin):
    """Train with `gradients[i]` at step i, from a weight of ones. It gives the weight's move in each step."""

    def train(gradients, **settings):
        weights = []

        class Probe(toy_plugin):
            def __init__(self, schema, settings):
                super().__init__(schema, settings)
                self.probe = torch.nn.Parameter(torch.ones(gradients.shape[1:]))

            def steps(self):
                return [*super().steps(), hedgerow.Step("node", self.dictate)]

            def dictate(self, states, batch):
                if self.training:
                    probe = self.probe.clone()
                    probe.register_hook(self.next_gradient)  # only steps go backward: the memory estimate does not
                    states.loss = probe.sum()
                return states

            def next_gradient(self, _):
                weights.append(self.probe.detach().clone())
                return gradients[len(weights) - 1].clone()

        hedgerow.register("probes", models={"probe": Probe}, presets={"probe:default": lambda store, level: {}})
        settings = {"epochs": len(gradients), "validate_every": len(gradients), **settings}
        run = hedgerow.train(planted("incidence"), model="probe", lr=LR, device="cpu", **settings)
        return torch.stack([*weights, run.network.model.probe.detach()]).diff(dim=0)

    yield train
    hedgerow.unregister("probes")


def moves_of(optimizer_class, gradients, **options):
    weight = torch.nn.Parameter(torch.ones(gradients.shape[1:]))
    optimizer = optimizer_class([weight], lr=LR, **options)
    weights = [weight.detach().clone()]
    for gradient in gradients:
        weight.grad = gradient.clone()
        optimizer.step()
        weights.append(weight.detach().clone())
    return torch.stack(weights).diff(dim=0)


def levelled(matrix):
    """Newton–Schulz keeps the singular vectors, and puts each singular value through a quintic five times."""
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize("shape", [(16, 16), (16, 1024), (1024, 16)])
@pytest.mark.parametrize("weight_decay", [0.0, 0.1])
def test_muon_steps_along_the_levelled_nesterov_momentum(trained, shape, weight_decay):
    gradients = torch.randn(4, *shape)
    moves = trained(gradients, optimizer="muon", weight_decay=weight_decay)
    weight, momentum = torch.ones(shape, dtype=torch.float64), 0
    for gradient, move in zip(gradients, moves, strict=True):
        with_decay = gradient + weight_decay * weight
        momentum = 0.9 * momentum + with_decay
        expected = -LR * 0.2 * max(shape) ** 0.5 * levelled(with_decay + 0.9 * momentum)
        torch.testing.assert_close(move.double(), expected, atol=LR / 1000, rtol=0)
        weight += expected


def test_muon_equals_torchs_own(trained):
    gradients = torch.randn(4, 48, 24)
    expected = moves_of(torch.optim.Muon, gradients, momentum=0.9, weight_decay=0, adjust_lr_fn="match_rms_adamw")
    error = trained(gradients, optimizer="muon") - expected
    assert error.norm() < 0.05 * expected.norm()  # torch iterates in bfloat16


def test_muon_stands_still_without_a_gradient(trained):
    assert not trained(torch.zeros(2, 16, 16), optimizer="muon").any()


@pytest.mark.parametrize(
    ("optimizer", "shape"),
    [("adam", (32, 32)), ("muon", (32,)), ("muon", (15, 32)), ("muon", (32, 1025)), ("muon", (16, 16, 16))],
)
def test_adam_takes_every_other_weight(trained, optimizer, shape):
    gradients = torch.randn(6, *shape)
    expected = moves_of(torch.optim.Adam, gradients, weight_decay=0.1)
    moves = trained(gradients, optimizer=optimizer, weight_decay=0.1)
    torch.testing.assert_close(moves, expected, atol=LR / 1000, rtol=0)


def rate_shares(trained, steps, **settings):
    """Each step's share of `lr`. Under a constant gradient, Adam moves by just the learning rate."""
    return -trained(torch.ones(steps, 1), **settings).flatten().numpy() / LR


def test_the_constant_schedule_keeps_the_rate(trained):
    assert rate_shares(trained, 5, schedule="constant") == pytest.approx(np.ones(5), abs=1e-4)


@pytest.mark.parametrize(
    "settings", [{}, {"epochs": 4, "steps_per_epoch": 25, "batch_size": 8}], ids=["full batch", "sampled"]
)
def test_the_cosine_schedule_warms_up_for_a_twentieth_and_falls_to_zero(trained, settings):
    shares = rate_shares(trained, 100, schedule="cosine", **settings)
    assert shares[:5] == pytest.approx([0.2, 0.4, 0.6, 0.8, 1], abs=0.005)
    assert shares[[25, 50, 75, 99]] == pytest.approx([0.8536, 0.5, 0.1464, 0.0002], abs=1e-4)
    assert (np.diff(shares[4:]) < 0).all()
