"""The settings that each model's authors give for named datasets."""

from typing import Any

from .preset import Flat


def _table(columns: str, rows: dict[str, tuple[Any, ...]]) -> dict[str, Flat]:
    return {name: dict(zip(columns.split(), row, strict=True)) for name, row in rows.items()}


HMP = _table(
    "heads head_width layers dropout input_dropout virtual_node_incidences virtual_hyperedge_incidences",
    {
        "cora": (6, 36, 4, 0.73, 0.79, True, False),
        "citeseer": (5, 21, 1, 0.76, 0.62, True, True),
        "pubmed": (1, 9, 2, 0.06, 0.26, True, True),
        "cora-ca": (3, 35, 2, 0.66, 0.75, True, False),
        "dblp-ca": (1, 39, 10, 0.78, 0.36, True, False),
        "modelnet40": (6, 26, 1, 0.72, 0.28, True, True),
        "ntu2012": (7, 61, 1, 0.80, 0.18, True, False),
        "congress": (6, 12, 8, 0.61, 0.68, True, True),
        "walmart": (6, 17, 10, 0.31, 0.09, True, True),
        "house": (7, 37, 8, 0.21, 0.45, True, False),
        "senate": (5, 58, 10, 0.74, 0.51, True, False),
        "20newsgroups": (6, 8, 3, 0.67, 0.32, True, False),
        "yelp": (2, 10, 4, 0.59, 0.30, True, False),
        "coauth-dblp": (4, 34, 5, 0.07, 0.12, True, False),
        "coauth-aminer": (5, 13, 1, 0.06, 0.07, True, False),
        "email-enron": (7, 11, 3, 0.03, 0.0, False, True),
        "email-eu": (6, 13, 2, 0.02, 0.03, False, False),
        "stack-biology": (6, 16, 5, 0.04, 0.11, True, False),
        "stack-physics": (5, 14, 9, 0.0, 0.03, False, True),
    },
)
HMP["modelnet40"]["patience"] = 200

HYPERGT = _table(
    "layers width dropout weight_decay",
    {
        "congress": (2, 156, 0.3, 0.05),
        "senate": (2, 64, 0.3, 0.05),
        "house": (2, 64, 0.3, 0.05),
        "walmart": (3, 128, 0.0, 0.0),
    },
)

ALLSET = _table(
    "width heads",
    {
        "cora": (256, 4),
        "citeseer": (512, 8),
        "pubmed": (256, 8),
        "cora-ca": (128, 8),
        "dblp-ca": (512, 8),
        "zoo": (64, 1),
        "20newsgroups": (256, 8),
        "mushroom": (128, 1),
        "ntu2012": (256, 1),
        "modelnet40": (512, 8),
        "yelp": (64, 1),
        "house": (512, 8),
        "walmart": (256, 8),
    },
)
ALLSET["zoo"] |= {"lr": 1e-2, "weight_decay": 1e-5}

ED_HNN = _table(
    "layers phi_depth rho_depth psi_depth width classifier_depth classifier_width restart norm",
    {
        "cora": (1, 0, 0, 1, 256, 1, 256, 0.0, True),
        "citeseer": (1, 0, 0, 1, 256, 1, 256, 0.0, True),
        "cora-ca": (1, 0, 0, 1, 128, 2, 96, 0.0, True),
        "dblp-ca": (1, 0, 0, 1, 128, 2, 96, 0.0, True),
        "pubmed": (8, 2, 2, 2, 512, 2, 256, 0.5, False),
        "senate": (8, 2, 2, 2, 512, 2, 256, 0.5, True),
        "house": (8, 2, 2, 2, 256, 1, 256, 0.5, True),
    },
)

PHENOMNN = _table(
    "lr dropout input_dropout width clique_weight star_weight step_size layers",
    {
        "ntu2012": (0.01, 0.2, 0.2, 256, 50.0, 20.0, 0.05, 16),
        "modelnet40": (0.01, 0.0, 0.0, 512, 50.0, 1.0, 0.05, 16),
        "yelp": (0.01, 0.1, 0.1, 64, 1.0, 100.0, 0.1, 4),
        "house": (0.1, 0.0, 0.0, 512, 50.0, 20.0, 1 / 71, 16),
        "walmart": (0.01, 0.0, 0.0, 256, 0.0, 50.0, 1.0, 16),
        "20newsgroups": (0.01, 0.2, 0.2, 64, 0.1, 0.0, 1.0, 7),
    },
)

# For incidence labels. A batch counts hyperedges, and `fanout` is how many of its hyperedges a node samples.
_SAMPLED = "layers batch_size lr fanout"
CONHD = _table(
    _SAMPLED,
    {
        "coauth-dblp": (2, 128, 1e-3, 40),
        "coauth-aminer": (1, 256, 1e-4, 40),
        "email-enron": (1, 64, 1e-3, 40),
        "email-eu": (1, 128, 1e-3, 40),
        "stack-biology": (2, 64, 1e-4, 40),
        "stack-physics": (1, 64, 1e-4, 40),
    },
)
CONHD["email-enron"]["input_dropout"] = 0.0
CONHD["email-eu"]["input_dropout"] = 0.0

WHATSNET = _table(
    _SAMPLED,
    {
        "coauth-dblp": (2, 64, 1e-4, 0),
        "coauth-aminer": (1, 512, 1e-3, 40),
        "email-enron": (1, 128, 1e-3, 40),
        "email-eu": (1, 128, 1e-3, 40),
        "stack-biology": (2, 64, 1e-4, 40),
        "stack-physics": (2, 64, 1e-4, 40),
    },
)

HST = _table(
    _SAMPLED,
    {
        "coauth-dblp": (1, 64, 1e-3, 0),
        "coauth-aminer": (1, 512, 1e-4, 40),
        "email-enron": (2, 64, 1e-3, 40),
        "email-eu": (1, 64, 1e-4, 40),
        "stack-biology": (1, 128, 1e-3, 40),
        "stack-physics": (2, 64, 1e-4, 40),
    },
)

HAT = _table(
    _SAMPLED,
    {
        "coauth-dblp": (2, 64, 1e-3, 0),
        "coauth-aminer": (1, 512, 1e-3, 40),
        "email-enron": (1, 128, 1e-3, 100),
        "email-eu": (1, 64, 1e-3, 40),
        "stack-biology": (1, 64, 1e-4, 0),
        "stack-physics": (1, 64, 1e-3, 100),
    },
)
