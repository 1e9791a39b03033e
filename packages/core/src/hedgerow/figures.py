"""Matplotlib figures: those of a `Run`'s report, and that of a `Reproduction`."""

import lazy_loader

from ._base.errors import from_extra

_load, __dir__, __all__ = lazy_loader.attach(
    "hedgerow._lab.figures",
    submod_attrs={
        "classes": ["class_scores", "confusion_matrix"],
        "curves": ["learning_curves", "scores_by_period"],
        "drawing": ["neighbourhood"],
        "reasons": ["column_importance", "explanation"],
        "reliability": ["calibration", "predicted_against_true"],
        "reproduction": ["beside_published"],
        "structure": ["scores_by_structure"],
    },
)


def __getattr__(name: str) -> object:
    with from_extra("report"):
        return _load(name)
