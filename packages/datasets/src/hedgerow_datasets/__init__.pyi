from ._formats.objects import to_hyperedge_index as to_hyperedge_index
from ._formats.objects import to_sets as to_sets
from ._matrix import to_scipy as to_scipy
from ._named.hyperchains import hyperchains as hyperchains
from ._store import Hdf5Store as Hdf5Store
from ._tables.export import to_frame as to_frame
from ._transforms.centralities import centralities as centralities
from ._transforms.within_order import within_order as within_order
