"""Gene structure: a generalised HMM of both strands, with weights fitted as a conditional random field.

annotation -> examples -> signals, content, lengths -> weights -> GeneModel
DNA -> evidence (boundaries from the grammar) -> the recursion over segments -> parsing -> utrs
"""

from sojourn.files.annotation import Transcript
from sojourn.files.gff3 import Gene
from sojourn.tasks.genes.accuracy import Accuracy, compare
from sojourn.tasks.genes.model import GeneModel
from sojourn.tasks.genes.prediction import predict, protein
from sojourn.tasks.genes.training import Training, train

__all__ = [
    "Accuracy",
    "Gene",
    "GeneModel",
    "Training",
    "Transcript",
    "compare",
    "predict",
    "protein",
    "train",
]
