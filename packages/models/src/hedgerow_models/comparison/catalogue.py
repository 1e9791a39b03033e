"""The comparison models by their registered names."""

from hedgerow import Factories

from .cegat import CEGAT
from .ed_hnn import EDHNN
from .gcn import CEGCN
from .han import HAN
from .hgnn import HCHA, HGNN
from .hnhn import HNHN
from .hypergcn import HyperGCN
from .hypernd import HyperND
from .legcn import LEGCN
from .phenomnn import PhenomNN
from .unigcnii import UniGCNII

MODELS: Factories = {
    "hgnn": HGNN,
    "hcha": HCHA,
    "hnhn": HNHN,
    "unigcnii": UniGCNII,
    "ed-hnn": EDHNN,
    "phenomnn": PhenomNN,
    "hypergcn": HyperGCN,
    "legcn": LEGCN,
    "hypernd": HyperND,
    "cegcn": CEGCN,
    "cegat": CEGAT,
    "han": HAN,
}
