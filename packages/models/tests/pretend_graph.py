"""CUDA graphs for the pretend device, behind the names that torch gives them.

Like the real one, a recording changes nothing, and a replay runs no Python of the model's: it repeats the calls with
the numbers that they had, on the tensors that they had.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from pretend_device import tensors_in
from torch.utils._pytree import tree_map_only


class Graph:
    """Subclasses get something wrong."""

    def __init__(self, pretend):
        self.pretend, self.calls, self.replays = pretend, [], 0

    @contextmanager
    def recording(self):
        pretend, before = self.pretend, self.pretend.generator.get_state()
        with pretend.setting(is_hidden=True):
            copies = [(storage, storage.clone()) for storage in pretend.marked]
        try:
            with pretend.setting(recorder=self.record, refuses_to_wait=True):
                yield
        finally:
            with pretend.setting(is_hidden=True):
                for storage, copy in copies:
                    storage.copy_(copy)
            pretend.generator.set_state(before)

    def record(self, function, args, kwargs, result):
        if not getattr(function, "is_view", False) and function is not torch.ops.aten.resize_.default:
            with self.pretend.setting(is_hidden=True):  # aliases keep the shapes of now, and hold no autograd graph
                self.calls.append(tree_map_only(torch.Tensor, lambda x: x.data, (function, args, kwargs, result)))

    def replay(self):
        self.pretend.note("operation", "graph")
        self.replays += 1
        with torch.no_grad(), self.pretend.setting(is_hidden=True):
            for function, args, kwargs, result in self.calls:
                for slot, value in zip(tensors_in(result), tensors_in(self.call(function, args, kwargs)), strict=True):
                    slot.data.copy_(value)

    def given(self):
        """The tensors that it reads and did not make."""
        made = {x.untyped_storage() for *_, result in self.calls for x in tensors_in(result)}
        return [x for call in self.calls for x in tensors_in(call[1:3]) if x.untyped_storage() not in made]

    def call(self, function, args, kwargs):
        return self.pretend.run(function, args, kwargs)


def install(pretend, patch, kind=Graph):
    """Returns a list that gathers the graphs."""
    graphs, stream = [], SimpleNamespace(wait_stream=lambda other: None)
    generator = SimpleNamespace(
        clone_state=pretend.generator.get_state, graphsafe_set_state=pretend.generator.set_state
    )

    def new_graph():
        graphs.append(kind(pretend))
        return graphs[-1]

    answers = {
        "CUDAGraph": new_graph,
        "graph": lambda graph, stream: graph.recording(),
        "Stream": lambda device: stream,
        "current_stream": lambda device: stream,
        "current_device": lambda: 0,
        "device": lambda device: nullcontext(),
        "stream": lambda stream: nullcontext(),
        "default_generators": (generator,),
        "get_sync_debug_mode": lambda: 2 * pretend.refuses_to_wait,
        "set_sync_debug_mode": lambda mode: setattr(pretend, "refuses_to_wait", mode in (2, "error")),
    }
    for name, answer in answers.items():
        patch.setattr(torch.cuda, name, answer)
    return graphs
