"""Small hypergraphs, and training on the pretend device."""

from contextlib import contextmanager

import numpy as np
import pretend_graph
import pretend_kernels
import pytest
from pretend_device import PretendDevice

import hedgerow
from hedgerow._training.trainer import Trainer


def hypergraph(level, labels=("a", "b", "c"), has_features=True, has_days=False):
    """Hyperedges of one to five nodes, and one of ninety."""
    random = np.random.default_rng(0)
    sizes = np.append(random.integers(1, 6, 60), 90)
    members = np.concatenate([random.choice(100, size, replace=False) for size in sizes])
    nodes = hedgerow.Table(100, features=random.normal(size=(100, 20)))
    days = {"day": random.permutation(len(sizes)).astype(float)} if has_days else {}
    hyperedges = hedgerow.Table(len(sizes), features=random.normal(size=(len(sizes), 2)), columns=days)
    tables = {"nodes": nodes, "hyperedges": hyperedges} if has_features else {}
    data = hedgerow.Hypergraph(np.arange(len(sizes)).repeat(sizes), members, **tables)
    return data.replace(level, labels=random.choice(labels, data.count(level)))


@contextmanager
def pretending(name="cuda", graph=pretend_graph.Graph):
    """The device, with its `graphs`, and in `steps` the events of each training step."""
    pretend, take_step = PretendDevice(name), Trainer._step
    pretend.steps = []

    def watched(*arguments):
        with pretend.setting(events=[]):
            pretend.steps.append(pretend.events)
            return take_step(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        pretend_kernels.install(pretend, patch)
        pretend.graphs = pretend_graph.install(pretend, patch, graph)
        patch.setattr(Trainer, "_step", watched)
        patch.setattr("hedgerow._tasks.scores._RESAMPLES", 2)  # they would take most of the time
        with pretend.installed(patch):
            yield pretend


def train(data, device="cuda", **settings):
    return hedgerow.train(data, device=device, **{"epochs": 2, "blend": (), "workers": 0, **settings})
