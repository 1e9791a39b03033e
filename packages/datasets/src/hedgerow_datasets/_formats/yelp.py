"""The five CSV files of AllSet's Yelp hypergraph (Chien et al. 2022)."""

from pathlib import Path
from typing import Any

from hedgerow import HedgerowError, Hypergraph, Matrix

from ._layout import FolderLayout, distinct, node_benchmark, numbered
from ._lines import check_length

_NAME_WORDS = 1000


class Yelp(FolderLayout):
    """A folder with the yelp_restaurant_*.csv files. Restaurants are nodes, and users hyperedges."""

    pattern = "yelp_restaurant_incidence_H.csv"

    def read_around(self, path: Path) -> Hypergraph:
        stars_path = path.with_name("yelp_restaurant_business_stars.csv")
        stars = _read(stars_path, ["business_stars"], int)[:, 0]

        def per_node(part: str, columns: list[str] | None, kind: type) -> Any:
            values = _read(part_path := path.with_name(f"yelp_restaurant_{part}.csv"), columns, kind)
            check_length(part_path, len(values), stars_path, len(stars))
            return values

        features = _features(
            per_node("latlong", None, float),
            per_node("locations", ["state_int", "city_int"], int),
            per_node("name", ["name"], str)[:, 0],
        )
        nodes, users = _read(path, ["node", "he"], int).T
        if (unknown := nodes[(nodes < 1) | (nodes > len(stars))]).size:
            raise HedgerowError(f"{path} names node {unknown[0]}, which is not in {stars_path.name}. Fetch them again.")
        hyperedges, hyperedge_index = distinct("hyperedge", users)
        restaurants = numbered("node", len(stars), first=1, features=features, labels=stars)
        return node_benchmark(hyperedge_index, nodes - 1, restaurants, hyperedges)


def _read(path: Path, columns: list[str] | None, kind: type) -> Any:
    import pandas as pd

    try:
        frame = pd.read_csv(path, usecols=columns, dtype=kind, na_filter=False)
    except ValueError as error:
        raise HedgerowError(f"{path} is not one of AllSet's Yelp files: {error}. Fetch it again.") from error
    return frame[columns or frame.columns].to_numpy()


def _features(position: Any, places: Any, names: Any) -> Matrix:
    """Latitude and longitude, one-hot state and city, and counts of the commonest words in the name."""
    from scipy import sparse
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import OneHotEncoder

    words = CountVectorizer(max_features=_NAME_WORDS, stop_words="english", strip_accents="ascii")
    parts = [position, OneHotEncoder().fit_transform(places), words.fit_transform(names)]
    return sparse.csr_array(sparse.hstack([sparse.csr_array(part) for part in parts]))
