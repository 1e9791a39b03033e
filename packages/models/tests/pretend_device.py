"""An accelerator made of CPU memory, which keeps a record of what a real one would be asked to do.

A tensor is on it if its storage is marked. Python is told so by a function mode. A dispatch mode passes the marks on,
refuses what the real device would, and notes each operation and each time that the host would wait.
"""

import sys
import weakref
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import _allowed_determinism_checks_to_fns

aten, CPU = torch.ops.aten, torch.device("cpu")
# They claim or rename memory, and launch nothing.
FREE = {
    *(aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided),
    *(aten.resize_, aten._unsafe_view, aten.lift_fresh, aten.set_),
}
# The host needs their values, or their results' shapes depend on values.
WAITING = {
    *(aten._local_scalar_dense, aten.equal, aten.is_nonzero, aten.allclose, aten.nonzero, aten.masked_select),
    *(aten.bincount, aten._unique2, aten.unique_dim, aten.unique_consecutive, aten._linalg_check_errors),
}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Event(NamedTuple):
    """`kind` is "operation" or "wait". `files` are Hedgerow's on the stack, innermost first."""

    kind: str
    name: str
    files: tuple[str, ...]


def tensors_in(values):
    if isinstance(values, Tensor):
        return [values]
    if isinstance(values, dict):
        values = list(values.values())
    return [x for value in values for x in tensors_in(value)] if isinstance(values, list | tuple) else []


class PretendDevice:
    """`recorder`, if set, is handed each call on the device as a function and its arguments and result."""

    def __init__(self, name):
        self.device = torch.device(name, 0)
        self.events, self.recorder, self.refuses_to_wait = None, None, False
        self.generator = torch.Generator()
        self.marked, self.pinned = weakref.WeakSet(), weakref.WeakSet()
        self.is_calling_device = self.is_hidden = False

    def holds(self, x):
        with torch._C.DisableTorchFunction():
            return x.untyped_storage() in self.marked

    def mark(self, values):
        with torch._C.DisableTorchFunction():
            for x in tensors_in(values):
                if x.dtype == torch.float64 and self.device.type == "mps":
                    raise TypeError("MPS has no float64.")
                self.marked.add(x.untyped_storage())
        return values

    def note(self, kind, name, times=1):
        if kind == "wait" and self.refuses_to_wait:
            raise RuntimeError(f"called a synchronizing CUDA operation: {name}")
        if self.events is not None:
            files, frame = [], sys._getframe()
            while frame:
                if frame.f_globals.get("__name__", "").startswith("hedgerow"):
                    files.append(f"{frame.f_globals['__name__']}:{frame.f_lineno}")
                frame = frame.f_back
            self.events += [Event(kind, str(name), tuple(files))] * times

    def crossing(self, source, is_non_blocking):
        """A copy between the host and the device."""
        if self.recorder:
            raise RuntimeError("A graph cannot hold a copy from or to the host.")
        self.note("operation", "transfer")
        if not (is_non_blocking and source.untyped_storage() in self.pinned):
            self.note("wait", "blocking copy")

    @contextmanager
    def setting(self, **values):
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def run(self, function, args, kwargs):
        """Call a function of plain CPU tensors as the device's own work, with the device's random numbers."""
        is_random = torch.Tag.nondeterministic_seeded in getattr(function, "tags", ())
        with self.setting(is_hidden=True), torch._C.DisableTorchFunction():
            if is_random:
                of_host = torch.get_rng_state()
                torch.set_rng_state(self.generator.get_state())
            result = self.mark(function(*args, **kwargs))
            if is_random:
                self.generator.set_state(torch.get_rng_state())
                torch.set_rng_state(of_host)
        if self.recorder:
            self.recorder(function, args, kwargs, result)
        return result

    @contextmanager
    def installed(self, patch):
        """`patch` is pytest's monkeypatch."""
        self._answer_for_the_driver(patch)
        with _Python(self), _Operators(self):
            yield self

    def _answer_for_the_driver(self, patch):
        def as_cpu(function):
            return lambda device_type="cpu", *args, **kwargs: function("cpu", *args, **kwargs)

        class Generator(torch.Generator):
            def __new__(cls, device="cpu"):
                return super().__new__(cls)

        answers = {
            "get_rng_state": lambda device=None: self.generator.get_state(),
            "set_rng_state": lambda state, device=None: self.generator.set_state(state),
            "get_device_capability": lambda device=None: (9, 0),
            "get_device_properties": lambda device=None: SimpleNamespace(total_memory=2**36),
            "mem_get_info": lambda device=None: (2**36, 2**36),
            "_lazy_init": lambda: None,
            **dict.fromkeys(
                ("memory_reserved", "memory_allocated", "max_memory_allocated", "reset_peak_memory_stats"),
                lambda device=None: 0,
            ),
        }
        for name, answer in answers.items():
            patch.setattr(getattr(torch, self.device.type), name, answer, raising=False)
        patch.setattr(torch, "Generator", Generator)
        for name in ("autocast", "is_autocast_enabled", "get_autocast_dtype"):
            patch.setattr(torch, name, as_cpu(getattr(torch, name)))
        patch.setattr(torch.amp, "autocast", torch.autocast)
        # A checkpoint looks at what it saves from within torch's functions, where a tensor admits to being on the CPU.
        patch.setitem(_allowed_determinism_checks_to_fns, "default", lambda x: {"shape": x.shape, "dtype": x.dtype})
        # Both look at devices from C++.
        patch.setattr(torch._C._nn, "_parse_to", lambda device: (torch.device(device), None, False, None))
        group = torch.optim.Optimizer._group_tensors_by_device_and_dtype

        def grouped(lists, *args):
            return {(lists[0][0].device, dtype): each for (_, dtype), each in group(lists, *args).items()}

        patch.setattr(torch.optim.Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(grouped))


class _Python(TorchFunctionMode):
    def __init__(self, pretend):
        super().__init__()
        self.pretend = pretend

    def __torch_function__(self, func, types, args=(), kwargs=None):
        pretend, kwargs, name = self.pretend, dict(kwargs or {}), getattr(func, "__name__", "")
        if pretend.is_hidden:
            return func(*args, **kwargs)
        is_there = any(map(pretend.holds, tensors_in([args, kwargs])))
        if name == "__get__":
            answers = {"device": pretend.device, "is_cpu": False, f"is_{pretend.device.type}": True}
            asked = getattr(func.__self__, "__name__", "")
            return answers[asked] if is_there and asked in answers else func(*args)
        if name in ("to", "cpu"):
            return self._to(*args, *([CPU] if name == "cpu" else []), **kwargs)
        if name in ("tensor", "as_tensor", "new_tensor"):
            device = kwargs.pop("device", None) or (pretend.device if is_there else CPU)
            if name == "new_tensor":
                return self._to(torch.tensor(args[1], **{"dtype": args[0].dtype, **kwargs}), device)
            return self._to(func(*args, **kwargs), device)
        if name == "pin_memory":
            pinned = args[0].clone()
            pretend.pinned.add(pinned.untyped_storage())
            return pinned
        if is_there and name in ("numpy", "__array__"):
            raise TypeError(f"Can't convert a tensor on {pretend.device} to NumPy.")
        if is_there and name == "tolist":
            pretend.note("wait", name)
        if kwargs.get("device") is not None:
            is_there, kwargs["device"] = torch.device(kwargs["device"]).type != "cpu", CPU
        with pretend.setting(is_calling_device=is_there):
            if func is Tensor.backward:  # it would leave this mode off in the backward passes that Python defines
                seed = torch.ones_like(args[0])
                with self:
                    return torch.autograd.graph._engine_run_backward(args, (seed,), False, False, (), True, True)
            if is_there and name == "dropout":
                return _fused_dropout(*args, **kwargs)
            return func(*args, **kwargs)

    def _to(self, x, *args, non_blocking=False, copy=False, device=None, dtype=None, **kwargs):
        pretend = self.pretend
        is_there = goes_there = pretend.holds(x)
        for argument in (*args, device):
            if isinstance(argument, Tensor):
                goes_there, dtype = pretend.holds(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, str | torch.device):
                goes_there = torch.device(argument).type != "cpu"
        if is_there == goes_there:
            return x.to(dtype or x.dtype, copy=copy, **kwargs)
        self.pretend.crossing(x, non_blocking and goes_there)
        with pretend.setting(is_hidden=True):
            moved = x.to(dtype or x.dtype, copy=True)
        return pretend.mark(moved) if goes_there else moved


def _fused_dropout(x, p=0.5, training=True, inplace=False):
    """As torch does on a GPU."""
    return torch.native_dropout(x, p, True)[0] if training and p and x.numel() else x


class _Operators(TorchDispatchMode):
    def __init__(self, pretend):
        super().__init__()
        self.pretend = pretend

    @classmethod
    def _should_skip_dynamo(cls):
        """Or torch imports its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func, args, kwargs):
        pretend, packet = self.pretend, func.overloadpacket
        if pretend.is_hidden:
            return func(*args, **kwargs)
        given = tensors_in([args, kwargs])
        on_host = [x for x in given if not pretend.holds(x)]
        if len(on_host) == len(given) and (given or not pretend.is_calling_device):
            return func(*args, **kwargs)
        if func.namespace == "hedgerow":  # its launches are noted by the back end that it calls
            with self, _Python(pretend), torch._C._EnableTorchFunction():
                return func.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)
        if packet is aten.copy_ and on_host:
            pretend.crossing(args[1], len(args) > 2 and args[2])
            return func(*args, **kwargs)
        if on_host and packet in INDEXING and pretend.holds(args[0]):
            pretend.note("wait", "indices from the host")
        elif any(x.ndim or (x is args[0] and func._schema.is_mutable) for x in on_host):
            raise RuntimeError(f"Expected all tensors of {func} to be on the same device.")
        if _waits(func, args, kwargs):
            pretend.note("wait", func)
        if not func.is_view and packet not in FREE and any(x.numel() for x in given or [torch.ones(1)]):
            pretend.note("operation", func, _launches(func, args))
        return pretend.run(func, args, kwargs)


def _waits(func, args, kwargs):
    if func.overloadpacket in INDEXING:
        return any(index.dtype == torch.bool for index in tensors_in(args[1]))
    if func is aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    return func.overloadpacket in WAITING


def _launches(func, args):
    """Lists of tensors take one launch only if they are dense, and alike in dtype and strides."""
    if not func.__name__.startswith("_foreach"):
        return 1
    lists = [values for values in args if isinstance(values, list | tuple) and tensors_in(values)]
    strides = [[[step for step, n in zip(x.stride(), x.shape, strict=True) if n > 1] for x in each] for each in lists]
    is_dense = all(x.is_contiguous() or x.mT.is_contiguous() if x.ndim > 1 else x.is_contiguous() for x in lists[0])
    of_one_dtype = lists if func.overloadpacket is aten._foreach_copy_ else [tensors_in(lists)]
    is_alike = all(len({x.dtype for x in each}) == 1 for each in of_one_dtype) and all(x == strides[0] for x in strides)
    return 1 if is_dense and is_alike else len(lists[0])
