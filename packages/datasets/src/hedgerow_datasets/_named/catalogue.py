"""The public benchmarks: their layouts, and where their files come from. checksums.txt pins the bytes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_GITHUB = "https://raw.githubusercontent.com"
_HYPERGCN = f"{_GITHUB}/malllabiisc/HyperGCN/de049387d8d8c9fe6ebab83cb4b49cacfd4ed534/data"
_LEGCN = f"{_GITHUB}/ycq091044/LEGCN/01382b96e088aa26f0b86454051a01874a5b7027/data"
_MODULARITY = f"{_GITHUB}/PhilChodrow/HypergraphModularity/f43f6ed7cbe4f774dc9aeccb903547de40475d8b/data"
_WHATSNET = f"{_GITHUB}/young917/EdgeDependentNodeLabel/de5e0c790836826505f3a19a5a5c197643e473f6/dataset"
_CONHD = (
    f"{_GITHUB}/zhengyijia/CoNHD/02212eaef598ac2dbb175bd3df5687be03474b5c/dataset/edge_dependent_node_classification"
)
_COOKING = f"{_GITHUB}/vpoulin/example-vectorization/06ff60c41517ef2fbe1d97cdd795c065359fc313/data"
_ALLSET = f"{_GITHUB}/jianhao2016/AllSet/6281a2f1a91f6f26040777bb0b2578fc035dc57a/data"


class Benchmark(NamedTuple):
    """`urls` maps each file's name to its address. An address that ends in .zip holds the file."""

    format: str
    urls: Mapping[str, str]
    metadata: Mapping[str, Any] = {}


def _under(folder: str, *files: str) -> dict[str, str]:
    return {file: f"{folder}/{file}" for file in files}


def _hypergcn(folder: str) -> Benchmark:
    files = ("hypergraph.pickle", "features.pickle", "labels.pickle")
    return Benchmark("hypergcn", _under(f"{_HYPERGCN}/{folder}", *files))


def _legcn(stem: str, **metadata: Any) -> Benchmark:
    return Benchmark("content-edges", _under(f"{_LEGCN}/{stem}", f"{stem}.edges", f"{stem}.content"), metadata)


def _cornell(stem: str, *extras: str) -> Benchmark:
    files = (f"{prefix}-{stem}.txt" for prefix in ("hyperedges", "node-labels", "label-names", *extras))
    metadata = {
        "transforms": ["label-noise"],
        "notes": ["As in the papers, each node's features are its own label plus Gaussian noise."],
    }
    return Benchmark("cornell", _under(f"{_MODULARITY}/{stem}", *files), metadata)


def _whatsnet(folder: str, split_suffix: str = "") -> Benchmark:
    splits = {f"{part}_hindex_0.txt": f"{folder}/{part}_hindex{split_suffix}.txt" for part in ("valid", "test")}
    return Benchmark("whatsnet", _under(folder, "hypergraph.txt", "hypergraph_pos.txt") | splits)


_YELP_FILES = ("incidence_H", "latlong", "locations", "name", "business_stars")
_COOKING_FILES = (
    "hyperedges.txt",
    "hyperedge-labels.txt",
    "hyperedge-label-identities.txt",
    "node-labels.txt",
)

CATALOGUE = {
    "cora": _hypergcn("cocitation/cora"),
    "citeseer": _hypergcn("cocitation/citeseer"),
    "pubmed": _hypergcn("cocitation/pubmed"),
    "cora-ca": _hypergcn("coauthorship/cora"),
    "dblp-ca": _hypergcn("coauthorship/dblp"),
    "ntu2012": _legcn("NTU2012"),
    "modelnet40": _legcn("ModelNet40"),
    "20newsgroups": _legcn("20newsW100"),
    "zoo": _legcn("zoo", notes=["Zoo leaks its labels: hyperedges 137 to 143 are exactly the seven classes."]),
    "congress": _cornell("congress-bills"),
    "senate": _cornell("senate-committees", "node-names"),
    "house": _cornell("house-committees", "node-names"),
    "walmart": _cornell("walmart-trips"),
    "yelp": Benchmark(
        "yelp",
        {f"yelp_restaurant_{part}.csv": f"{_ALLSET}/raw_data/AllSet_all_raw_data.zip" for part in _YELP_FILES},
    ),
    "coauth-dblp": _whatsnet(f"{_WHATSNET}/DBLP", "_0"),
    "stack-biology": _whatsnet(f"{_WHATSNET}/StackOverflowBiology", "_0"),
    # WHATsNet keeps these four in Git LFS, where the plain address gives only a pointer.
    "stack-physics": _whatsnet(f"{_CONHD}/StackOverflowPhysics"),
    "email-eu": _whatsnet(f"{_CONHD}/emailEu"),
    "email-enron": _whatsnet(f"{_CONHD}/emailEnron"),
    "coauth-aminer": _whatsnet(f"{_CONHD}/AMinerAuthor"),
    "cat-edge-cooking": Benchmark("cat-edge", _under(f"{_COOKING}/cat-edge-Cooking", *_COOKING_FILES)),
}

# Nodes, hyperedges and incidences.
_COUNTS = {
    "cora": (2_708, 1_579, 4_786),
    "citeseer": (3_312, 1_079, 3_453),
    "pubmed": (19_717, 7_963, 34_629),
    "cora-ca": (2_708, 1_072, 4_585),
    "dblp-ca": (41_302, 22_363, 99_561),
    "ntu2012": (2_012, 2_012, 10_060),
    "modelnet40": (12_311, 12_311, 61_555),
    "20newsgroups": (16_242, 100, 65_451),
    "zoo": (101, 43, 1_717),
    "congress": (1_718, 84_799, 733_994),
    "senate": (282, 315, 5_408),
    "house": (1_290, 341, 11_843),
    "walmart": (88_860, 69_906, 460_630),
    "yelp": (50_758, 679_302, 4_523_594),
    "coauth-dblp": (108_484, 91_266, 321_011),
    "stack-biology": (15_490, 26_823, 56_257),
    "stack-physics": (80_936, 200_811, 479_809),
    "email-eu": (986, 209_508, 541_842),
    "email-enron": (21_251, 101_124, 1_186_521),
    "cat-edge-cooking": (6_714, 39_774, 428_249),
}


def with_dataset(metadata: dict[str, Any], counts: tuple[int, ...]) -> dict[str, Any]:
    """Older stores of a named dataset have only its name, as a user's file may. Their exact counts tell."""
    name = metadata.get("name")
    if not isinstance(name, str) or _COUNTS.get(name) != counts or "reading" in metadata:
        return metadata
    has_protocol = metadata.get("transforms") == CATALOGUE[name].metadata.get("transforms")
    return {"dataset": name, **metadata} if has_protocol else metadata
