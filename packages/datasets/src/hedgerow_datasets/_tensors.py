"""Taking a tensor wherever an array will do, without importing torch."""

import sys
from typing import Any


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def without_torch(value: Any) -> Any:
    """A tensor as a NumPy or SciPy array. Anything else stays as it is."""
    if not is_tensor(value):
        return value
    if value.is_floating_point() and value.element_size() < 4:
        value = value.float()  # NumPy has no bfloat16.
    if value.layout == sys.modules["torch"].strided or value.ndim != 2:
        return value.to_dense().numpy(force=True)
    from scipy.sparse import coo_array

    entries = value.detach().to_sparse_coo().coalesce()
    return coo_array((without_torch(entries.values()), without_torch(entries.indices())), shape=value.shape)
