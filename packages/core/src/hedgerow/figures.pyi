from ._lab.figures.classes import class_scores as class_scores
from ._lab.figures.classes import confusion_matrix as confusion_matrix
from ._lab.figures.curves import learning_curves as learning_curves
from ._lab.figures.drawing import neighbourhood as neighbourhood
from ._lab.figures.reliability import calibration as calibration
from ._lab.figures.reliability import predicted_against_true as predicted_against_true
from ._lab.figures.reproduction import beside_published as beside_published
from ._lab.figures.structure import scores_by_structure as scores_by_structure
