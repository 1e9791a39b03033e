"""The figures of a run's report. Each function takes a `Run` and returns a Matplotlib `Figure`."""

from .._extras import from_extra

with from_extra("report"):
    from ._classes import class_scores, confusion_matrix
    from ._curves import learning_curves
    from ._neighbourhood import neighbourhood
    from ._reliability import calibration, predicted_against_true
    from ._structure import scores_by_structure

__all__ = [
    "calibration",
    "class_scores",
    "confusion_matrix",
    "learning_curves",
    "neighbourhood",
    "predicted_against_true",
    "scores_by_structure",
]
