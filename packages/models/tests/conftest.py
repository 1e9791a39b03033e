import json
import re
from pathlib import Path
from types import SimpleNamespace

import attrs
import pytest
import torch

import hedgerow


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def our_name(name, patterns):
    for theirs, ours in {**patterns, "classifier": "head", "gain": "weight"}.items():
        name = re.sub(theirs, ours, name)
    return name


@pytest.fixture
def golden():
    """Loads a golden file: `config`, tensors in `inputs`, `weights` and `expected`, and `batch(virtual)`."""

    def load(name, dtype=torch.float64, device="cpu"):
        content = json.loads((Path(__file__).parent / "golden" / f"{name}.json").read_text())
        inputs, weights, expected = (
            {key: torch.tensor(value, dtype=dtype, device=device) for key, value in content[part].items()}
            for part in ("inputs", "weights", "expected")
        )
        inputs["node_features"].requires_grad_()
        keys = {"node": "node_features", "hyperedge": "hyperedge_features", "incidence": "incidence_attributes"}
        features = {level: inputs[key] for level, key in keys.items() if key in inputs}
        index = content["hypergraph"]
        data = hedgerow.Hypergraph(index["hyperedge_index"], index["node_index"], nodes=hedgerow.Table(12))
        return SimpleNamespace(
            config=content["config"],
            inputs=inputs,
            weights=weights,
            renamed=lambda patterns: {our_name(name, patterns): weight for name, weight in weights.items()},
            expected=expected,
            schema=lambda level: attrs.evolve(
                hedgerow.Schema.of(data, level), features={at: x.shape[1] for at, x in features.items()}
            ),
            batch=lambda virtual: attrs.evolve(hedgerow.Batch.of(data, virtual, device=device), features=features),
        )

    return load
