"""Save an incidence benchmark with its rows shuffled and its ids renamed, to show that scores owe nothing to either."""

import argparse

import numpy as np
import pandas as pd

import hedgerow

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("out", help="a .h5 file")
    given = parser.parse_args()
    data, random = hedgerow.load(given.dataset), np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            **{side: random.permutation(data.count(side))[data.index(side)] for side in hedgerow.SIDES},
            "label": data.table("incidence").labels.texts(),
            "split": np.array(hedgerow.SPLITS)[data.table("incidence").split],
        }
    )
    hedgerow.save(hedgerow.load(rows.sample(frac=1, random_state=0), label="label", split_column="split"), given.out)
