from ._classes import class_scores as class_scores
from ._classes import confusion_matrix as confusion_matrix
from ._curves import learning_curves as learning_curves
from ._neighbourhood import neighbourhood as neighbourhood
from ._reliability import calibration as calibration
from ._reliability import predicted_against_true as predicted_against_true
from ._reproduction import beside_published as beside_published
from ._structure import scores_by_structure as scores_by_structure
