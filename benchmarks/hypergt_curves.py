"""HyperGT's validation curve beside that of DHG-Bench, which adapts the authors' code, on a part of congress.

    python benchmarks/hypergt_curves.py --python PEERS/bin/python

PEERS is a separate environment; docs/benchmarks-families.md says how to make it.
Both get the features and split of seed 0, the paper's settings and one training loop, in float32.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peers_models
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array

SIZES = {"layers": 2, "width": 156, "heads": 1, "dropout": 0.3}
Arrays = dict[str, np.ndarray]


def congress(every: int) -> Arrays:
    """All the nodes, and one hyperedge in `every`."""
    import hedgerow

    data = hedgerow.load("congress")
    split = hedgerow.train(data, model="mlp", preset="paper", epochs=1, seed=0).split
    noise = hedgerow.find("transforms", "label-noise")()
    noise.fit(data, hedgerow.FitContext("node", split, seed=0))
    node, hyperedge = (data.index(side).astype(np.int64) for side in ("node", "hyperedge"))
    kept = hyperedge % every == 0
    x, y = noise.features(data)["node"], data.table("node").labels.codes.astype(np.int64)
    return {"x": x, "y": y, "split": split, "node": node[kept], "hyperedge": hyperedge[kept] // every}


def logistic_regression(arrays: Arrays) -> float:
    """The best validation accuracy from a node's hyperedges alone, over three penalties."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    places = arrays["node"].astype(np.int32), arrays["hyperedge"].astype(np.int32)
    rows = normalize(csr_array((np.ones(len(places[0])), places), shape=(len(arrays["y"]), places[1].max() + 1)))
    train, valid = ((rows[arrays["split"] == part], arrays["y"][arrays["split"] == part]) for part in range(2))
    return max(LogisticRegression(C=c, solver="liblinear").fit(*train).score(*valid) for c in (1, 10, 100))


def ours(arrays: Arrays) -> peers_models.Built:
    import hedgerow
    from hedgerow_models import HyperGT, HyperGTSettings

    nodes = hedgerow.Table(len(arrays["y"]), features=arrays["x"])
    data = hedgerow.Hypergraph(arrays["hyperedge"], arrays["node"], nodes=nodes)
    schema, batch = hedgerow.Schema.of(data, "node"), hedgerow.Batch.of(data)
    torch.manual_seed(0)
    network = hedgerow.Network(HyperGT(schema, HyperGTSettings(**SIZES)), schema, 2)
    return network, lambda: network(batch)


def theirs(arrays: Arrays) -> peers_models.Built:
    tensors = (torch.from_numpy(arrays[key]) for key in ("x", "y", "node", "hyperedge"))
    problem = peers_models.Problem(*tensors, "hypergt", SimpleNamespace(**SIZES))
    build, package = peers_models.contests()["hypergt"].builds["dhg-bench"], peers_models.import_library("dhg-bench")
    torch.manual_seed(0)
    module, forward = build(package, problem)
    with torch.no_grad():
        forward()  # its encodings are made in the first pass, and the optimizer must know them
    return module, forward


def print_curve(name: str, built: peers_models.Built, arrays: Arrays, epochs: int) -> None:
    module, forward = built
    y, split = torch.from_numpy(arrays["y"]), torch.from_numpy(arrays["split"])
    optimizer = torch.optim.Adam(module.parameters(), lr=1e-3, weight_decay=0.05, fused=True)
    for epoch in range(1, epochs + 1):
        module.train()
        optimizer.zero_grad()
        logits, structure_loss = forward()
        loss = F.cross_entropy(logits[split == 0], y[split == 0])
        (loss + structure_loss).backward()
        optimizer.step()
        if epoch in (5, 10) or epoch % 20 == 0:
            module.eval()
            with torch.no_grad():
                accuracy = (forward()[0].argmax(1) == y)[split == 1].float().mean()
            print(f"{name}, epoch {epoch}: training loss {loss:.3f}, validation {100 * accuracy:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has dhg-bench")
    parser.add_argument("--every", type=int, default=10, help="keep one hyperedge in this many")
    parser.add_argument("--epochs", type=int, default=100, help="0 runs only the logistic regression")
    parser.add_argument("--arrays", help=argparse.SUPPRESS)  # how the other interpreter gets the data
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    if arguments.arrays:
        arrays = dict(np.load(arguments.arrays))
        print_curve("dhg-bench", theirs(arrays), arrays, arguments.epochs)
        return
    arrays = congress(arguments.every)
    print(f"logistic regression: validation {100 * logistic_regression(arrays):.1f}", flush=True)
    if arguments.epochs:
        print_curve("hedgerow", ours(arrays), arrays, arguments.epochs)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "congress.npz"), **arrays)
            options = ["--arrays", str(path), "--epochs", str(arguments.epochs)]
            subprocess.run([arguments.python, __file__, *options], check=True)


if __name__ == "__main__":
    main()
