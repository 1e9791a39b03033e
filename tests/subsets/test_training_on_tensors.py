"""Core, exchangers and models, trained from Python with no files."""

import torch

import hedgerow


def test_hmp_learns_a_node_class_that_only_its_neighbour_shows():
    pairs = 200
    classes = torch.randint(3, (pairs,), generator=torch.Generator().manual_seed(0))
    features = torch.cat([torch.eye(3)[classes], torch.zeros(pairs, 3)])
    labels = [None] * pairs + [f"class {number}" for number in classes.tolist()]
    data = hedgerow.Hypergraph(
        torch.arange(pairs).repeat(2),
        torch.arange(2 * pairs),
        nodes=hedgerow.Table(2 * pairs, features=features, labels=labels),
    )
    run = hedgerow.train(data, epochs=80)
    assert run.metrics["test"]["micro_f1"] > 0.9
    assert len(run.predict(unlabelled_only=True)) == pairs
