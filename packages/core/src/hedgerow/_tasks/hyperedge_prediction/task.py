"""Whether a set of nodes is a hyperedge. What is held out is the structure itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np
import pandas as pd
import scipy
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..._base.errors import HedgerowError
from ..._base.settings import Training
from ..._data.clock import time_column
from ..._data.hashing import id_hashes, scramble
from ..._data.new_data import Joined, NewData
from ..._data.relations import Relations
from ..._data.splits import Split
from ..._data.store import Hypergraph, IncidenceStore
from ..._data.table import NO_SPLIT, TEST, TRAIN, VALID, Categorical, Indices, Level, Mask, Table, mask_of
from ..._nn.hardware import expect_changing_shapes
from ..._nn.model import Model, Schema
from ..._nn.network import Network
from ..._nn.readouts import Readout
from ..folds import FOLDS
from ..metrics import best_binary_temperature, ranking_scores
from ..query import Answers, Query, RunData
from ..task import PROPORTION, Task, learned_from, not_learned_from
from .candidates import Candidates, RealSets
from .common_neighbours import common_neighbours
from .forecasting import after_the_past, by_period
from .member_sets import hyperedge_keys, keys_of, part_of, sets_of
from .negatives import Method
from .network import CandidateNetwork
from .walks import WALK_LENGTHS

# On a small hypergraph, the few sets that a step hides may have no negatives.
_DRAWS = 20


class HyperedgePrediction(Task):
    """Tells hyperedges that are hidden from the model from as many sets that a sampler has drawn.

    Args:
        negatives: The samplers. Each real set is paired with a negative from one of them.
        overlap: Give the scorer each member's degree, and how its hyperedges and walks overlap with the others'.
    """

    level, read_level, outputs = "hyperedge", "node", 1
    selection, constant_name = "auroc", "chance"
    shows_only_the_past = True
    ranges = dict.fromkeys(("auroc", "average_precision"), PROPORTION)

    def __init__(self, negatives: tuple[Method, ...] = ("sized",), overlap: bool = True) -> None:
        if not negatives:
            raise HedgerowError("The setting task.negatives is empty. Name a sampler, such as sized.")
        self.negatives, self.overlap = negatives, overlap

    def defaults(self, store: IncidenceStore) -> Mapping[str, Any]:
        """Every step makes its features anew, so they must be cheap. Node identities did not help."""
        return {"transforms": ("sizes",), "hidden_share": 0.2, "epochs": 80}

    def fit(self, labels: Categorical) -> None:
        self.state = {"temperature": 1.0, "walk_lengths": list(WALK_LENGTHS)}

    def targets(self, labels: Categorical) -> Tensor:
        """Every hyperedge is real."""
        return torch.ones(len(labels), 1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return ranking_scores(outputs[:, 0], targets[:, 0] > 0)

    def constant(self, targets: Tensor) -> Tensor:
        return torch.zeros(1)

    def references(self, query: Query) -> Mapping[str, Sequence[Tensor]]:
        parts = cast("Sequence[Candidates]", query.parts())
        forms = np.hstack([common_neighbours(part.sets, sets_of(part.store)) for part in parts])
        return {"common neighbours": torch.from_numpy(forms)[..., None].unbind()}

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        self.state["temperature"] = best_binary_temperature(outputs, targets)

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        """`probability` is always that of being real, so that it ranks the candidates."""
        logits = outputs[:, 0].double() / self.state["temperature"]
        return {"prediction": (logits > 0).numpy(), "probability": logits.sigmoid().numpy()}

    def report_sections(self, answers: Answers) -> Mapping[str, pd.DataFrame]:
        probability, is_real = self.predictions(answers.outputs)["probability"], answers.query.targets[:, 0].numpy()
        return {"Calibration": pd.DataFrame({"probability": probability, "Share that is real": is_real})}

    def view(self, store: IncidenceStore) -> IncidenceStore:
        """A preset may count labels, and a dataset's protocol is for its labels."""
        metadata = {key: value for key, value in store.metadata.items() if key not in ("settings", "transforms")}
        return attrs.evolve(store.in_memory().replace("hyperedge", labels=None), metadata=metadata)

    def labels(self, store: IncidenceStore) -> Categorical:
        return Categorical.blanks(store.count("hyperedge"))

    def split(self, store: IncidenceStore, settings: Training) -> Split:
        """A member set belongs to the first part that has it. Its copies in later parts are unused."""
        all_real = Categorical(np.where(_is_context(store), -1, 0), ["real"])
        parts = super().split(store.in_memory().replace("hyperedge", labels=all_real), settings)
        keys = hyperedge_keys(store)
        for part in (TRAIN, VALID):
            parts[(parts > part) & np.isin(keys, keys[parts == part])] = NO_SPLIT
        return parts

    def fitting_data(self, data: RunData) -> tuple[IncidenceStore, Split]:
        is_context = _is_context(data.store)
        if data.clock:
            times = data.clock.times(data.store)
            is_context &= times <= times[data.split == TRAIN].max()
        structure = RealSets(data.store, (data.split == TRAIN) | is_context).store
        return structure, np.full(structure.count("hyperedge"), TRAIN, np.int8)

    def network(self, model: Model, schema: Schema, readout: Readout) -> Network:
        if model.tied:
            raise HedgerowError(
                "With these settings the model is tied to one hypergraph, but hyperedge prediction changes the "
                "structure in every step. Use the default model."
            )
        self._reaches_everywhere = model.hops is None
        walk_lengths = self.state.get("walk_lengths", ())  # the scorer of an older run reads none
        return CandidateNetwork(model, schema, readout, self.overlap, walk_lengths)

    def examples(self, data: RunData, device: torch.device) -> Callable[[], Query]:
        """Each step hides some training hyperedges with all their copies, and makes its features from the rest.

        Under a clock, it asks about those of one stretch of time, and makes its features from those before.
        """
        expect_changing_shapes()
        is_known = (data.split == TRAIN) | _is_context(data.store)
        real = RealSets(data.store, is_known)
        keys = real.keys[real.scorable()]
        if len(keys) < 2:
            raise HedgerowError(
                "Hyperedge prediction needs at least two different training hyperedges of two or more nodes."
            )
        count = np.clip(round(data.settings.hidden_share * len(keys)), 1, len(keys) - 1)

        times = data.clock.times(data.store) if data.clock else None

        def attempt(random: np.random.Generator) -> Query | None:
            if times is None:
                hidden = np.isin(real.keys, random.choice(keys, count, replace=False))
                return real.against_negatives(~hidden, hidden, self.negatives, random)
            order = np.sort(times[real.rows])
            first = random.integers(len(order) // 4, len(order))
            start, end = order[first], order[min(first + count // 4, len(order) - 1)]
            asked = (data.split == TRAIN) & (times >= start) & (times <= end)
            return after_the_past(data.store, is_known & (times < start), asked, self.negatives, random)

        def draw() -> Query:
            random = np.random.default_rng(int(torch.randint(2**62, ())))
            for _ in range(_DRAWS):
                if query := attempt(random):
                    return query
            raise self._no_negatives()

        return draw

    def held_out(self, data: RunData, part: int) -> Query | None:
        """That of validation knows nothing of the test hyperedges."""
        if data.clock:
            return by_period(data.store, data.clock, data.split == part, self.negatives, [data.settings.seed, part])
        real = RealSets(data.store, ((data.split != NO_SPLIT) & (data.split <= part)) | _is_context(data.store))
        parts, random = data.split[real.rows], np.random.default_rng([data.settings.seed, part])
        return real.against_negatives(parts == TRAIN, parts == part, self.negatives, random)

    def joined(self, data: RunData, new: Any, options: Mapping[str, Any], *, for_scoring: bool = False) -> Joined:
        """A candidate is its members alone. It needs no other column, and is new even under a known id."""
        types = {name: x for name, x in data.store.table("hyperedge").columns.items() if name == Relations.TYPE}
        like = data.store.in_memory().replace("hyperedge", columns=types).replace("incidence", columns={})
        given = NewData.read(new, like, options)
        source, read = given.source, (data.settings.time, Relations.TYPE)

        def unnamed(level: Level) -> Table:
            # Joining wants features for every row. No model sees a candidate's, so any row will do.
            features, count = data.history.table(level).features, source.count(level)
            columns = {name: x for name, x in source.table(level).attributes.items() if name == data.settings.time}
            columns |= {name: x for name, x in source.table(level).columns.items() if name in read}
            features = None if features is None else features[np.zeros(count, int)]
            if features is not None:  # but a relation's are seen, and are zeros
                features = scipy.sparse.diags_array(Relations(source).is_main(level), dtype=np.float32) @ features
            return Table(count, columns=columns, attributes=Relations(source).marks(level), features=features)

        candidates = Hypergraph(
            source.index("hyperedge"),
            source.index("node"),
            nodes=attrs.evolve(source.table("node"), ids=source.ids("node")),
            hyperedges=unnamed("hyperedge"),
            incidences=unnamed("incidence"),
        )
        unread = [*data.history.table("hyperedge").columns, *data.history.table("incidence").columns]
        has_times = time_column(candidates, data.settings.time) is not None
        ignored = [*given.ignored, *(name for name in unread if name not in (read if has_times else types))]
        joined = NewData(candidates, ignored, "new").joined_to(data.history, for_scoring=for_scoring, clock=data.clock)
        return joined._replace(source=source)

    def queries(self, data: RunData, joined: Joined | None, wanted: Mask) -> Iterator[Query]:
        """Under a clock, a new candidate meets all earlier hyperedges. The run's own meet those before their period."""
        store, history = (joined.store, data.history) if joined else (data.store, data.store)
        items, context = np.flatnonzero(wanted), np.flatnonzero(_is_context(store))
        known = np.union1d(np.arange(history.count("hyperedge")), context)
        if not data.clock:
            visible = known if joined else np.union1d(np.flatnonzero(data.split == TRAIN), context)
            nodes = np.union1d(np.arange(history.count("node")), sets_of(store)[context].indices)
            yield from self._queries_against(store, visible, nodes, items, data.settings.seed)
            return
        times = data.clock.times(store)
        by_time = known[np.argsort(times[known], kind="stable")]
        earlier = np.searchsorted(times[by_time], (times if joined else data.clock.periods(store))[items])
        for count in np.unique(earlier):
            nodes = np.unique(sets_of(store)[by_time[:count]].indices)
            yield from self._queries_against(store, by_time[:count], nodes, items[earlier == count], data.settings.seed)

    def _queries_against(
        self, store: IncidenceStore, visible: Indices, known_nodes: Indices, items: Indices, seed: int
    ) -> Iterator[Query]:
        """Sets share a query only where they cannot affect each other.

        A set that the structure holds is scored without its fold, which depends on its members alone.
        """
        sets, node_keys, known = sets_of(store)[items], id_hashes(store, "node", 0), hyperedge_keys(store)[visible]
        keys = keys_of(sets, node_keys)
        own_fold, known_fold = (scramble(x, seed) % np.uint64(FOLDS) for x in (keys, known))
        is_context = _is_context(store)[visible]
        own_fold[~np.isin(keys, known[~is_context])] = FOLDS
        new_nodes = np.zeros_like(keys)
        if self._reaches_everywhere:  # to such a model, even a node without hyperedges matters
            new_nodes = keys_of(sets, np.where(mask_of(len(node_keys), known_nodes), np.uint64(0), node_keys))
        for fold, new_key in sorted(set(zip(own_fold, new_nodes, strict=True))):
            rows = np.flatnonzero((own_fold == fold) & (new_nodes == new_key))
            nodes = np.union1d(known_nodes, sets[rows].indices)
            structure = part_of(store, visible[(known_fold != fold) | is_context], nodes)
            yield Candidates(structure, items[rows], sets=sets[rows][:, nodes])

    def evaluation(self, data: RunData, joined: Joined) -> Query:
        """The new hyperedges against fresh negatives, with their copies in the history hidden too."""
        keys, given = hyperedge_keys(joined.store), joined.main_rows("hyperedge")
        given = given[not_learned_from(np.isin(keys[given], keys[learned_from(data)]), "hyperedges")]
        if data.clock:
            if query := by_period(
                joined.store, data.clock, mask_of(len(keys), given), self.negatives, [data.settings.seed, TEST]
            ):
                return query
            raise self._no_negatives()
        is_known = (np.arange(len(keys)) < data.history.count("hyperedge")) | _is_context(joined.store)
        real = RealSets(joined.store, is_known | np.isin(keys, keys[given]))
        scored = np.isin(real.keys, keys[given])
        if not len(real.scorable(scored)):
            raise HedgerowError("The data has no hyperedge of two or more nodes to evaluate on.")
        random = np.random.default_rng([data.settings.seed, TEST])
        if query := real.against_negatives(~scored, scored, self.negatives, random):
            return query
        raise self._no_negatives()

    def _no_negatives(self) -> HedgerowError:
        return HedgerowError(
            f"The sampler {','.join(self.negatives)} finds no set that is not a hyperedge already. "
            "Train with other task.negatives, or on more data."
        )


def _is_context(store: IncidenceStore) -> Mask:
    """The hyperedges of other relations, which are seen and never asked about."""
    return ~Relations(store).is_main("hyperedge")
