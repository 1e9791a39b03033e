"""The default on generated data with a known ceiling, beside the classic method for each kind of data.

`baskets`: items of 200 categories with a few labels each, against a truncated SVD with nearest centroids.
`ratings`: regression on memberships, against user and item biases.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import measuring
import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

import hedgerow
from hedgerow import Hypergraph, Table

CATEGORIES, ITEMS_EACH, BASKETS, STRAY_SHARE = 200, 25, 20_000, 0.3
USERS, FILMS, RATINGS, TASTES, NOISE = 1500, 400, 60_000, 2, 0.6


class Case(NamedTuple):
    """`classic` and `ceiling` give their scores on the test part of a split."""

    data: Hypergraph
    settings: dict[str, object]
    classic: Callable[[np.ndarray], float]
    ceiling: Callable[[np.ndarray], float]


def ones(rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)))


def baskets(random: np.random.Generator) -> Case:
    """A basket has a theme, and each of its items is of that category or a stray. A fifth of the labels train."""
    items = CATEGORIES * ITEMS_EACH
    category, theme = np.arange(items) // ITEMS_EACH, random.integers(CATEGORIES, size=BASKETS)
    basket = np.repeat(np.arange(BASKETS), random.integers(2, 6, BASKETS))
    on_theme = theme[basket] * ITEMS_EACH + (ITEMS_EACH * random.random(len(basket)) ** 2).astype(int)
    item = np.where(random.random(len(basket)) < STRAY_SHARE, random.integers(items, size=len(basket)), on_theme)

    def accuracy(scores: np.ndarray, split: np.ndarray) -> float:
        return float((scores.argmax(1) == category)[split == 2].mean())

    def nearest_centroids(split: np.ndarray) -> float:
        u, s, _ = randomized_svd(normalize(ones(item, basket)), CATEGORIES, random_state=0)
        vectors = normalize(u * s)
        centroids = (np.eye(CATEGORIES)[category] * (split == 0)[:, None]).T @ vectors
        return accuracy(vectors @ normalize(centroids).T, split)

    def knowing_the_themes(split: np.ndarray) -> float:
        return accuracy(ones(item, theme[basket]).toarray(), split)

    data = Hypergraph(basket, item, nodes=Table(items, labels=category))
    return Case(data, {"shares": (0.2, 0.1, 0.7)}, nearest_centroids, knowing_the_themes)


def ratings(random: np.random.Generator) -> Case:
    """A rating is a user's bias, a film's bias, the product of their tastes, and noise. A film is a hyperedge."""
    user, film = np.divmod(random.choice(USERS * FILMS, RATINGS, replace=False), FILMS)
    of_users, of_films = (random.normal(size=(count, 1 + TASTES)) for count in (USERS, FILMS))
    taste = (of_users[user, 1:] * of_films[film, 1:]).sum(1) / TASTES**0.5
    expected = 3 + (of_users[user, 0] + of_films[film, 0] + taste) / 2
    rating = expected + NOISE * random.normal(size=RATINGS)

    def r2(guess: np.ndarray, split: np.ndarray) -> float:
        return float(1 - np.mean((guess - rating)[split == 2] ** 2) / rating[split == 2].var())

    def biases(split: np.ndarray) -> float:
        x = sparse.hstack([ones(np.arange(RATINGS), key) for key in (user, film)], format="csr")
        return r2(Ridge(alpha=2).fit(x[split == 0], rating[split == 0]).predict(x), split)

    data = Hypergraph(film, user, incidences=Table(RATINGS, labels=rating.round(2)))
    return Case(data, {"task": "regression", "split_within": 1}, biases, lambda split: r2(expected, split))


CASES = {"baskets": baskets, "ratings": ratings}


def row(name: str, seed: int) -> list[str]:
    case, started = CASES[name](np.random.default_rng(seed)), time.process_time()
    run = hedgerow.train(case.data, settings=case.settings, seed=seed)
    seconds, metric = time.process_time() - started, run.task.selection
    scores = run.metrics["test"][metric], case.classic(run.split), case.ceiling(run.split)
    return [name, metric, *(f"{score:.3f}" for score in scores), f"{seconds:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    measuring.print_table(
        ["Data", "Test score", "Hedgerow", "The classic method", "Ceiling", "CPU (s)"],
        (row(name, given.seed) for name in given.cases),
    )
