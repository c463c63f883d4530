"""`HMMClassifier`: the sequence classifier as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from sojourn.common.arrays import Array, ArrayLike
from sojourn.data import frames
from sojourn.data.sequences import Sequences
from sojourn.emissions import Gaussian
from sojourn.emissions.base import Emission
from sojourn.errors import DataError
from sojourn.sklearn.inference import RandomState, seed_of
from sojourn.sklearn.learning import ITERATIONS
from sojourn.tasks.classifier import SequenceClassifier
from sojourn.transitions.base import Transitions


class HMMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One HMM of `n_components` states for each class. Each item of `X` is a whole sequence.

    After `fit`, `classes_` holds the classes and `model_` the native `SequenceClassifier`.

    Args:
        n_components: The number of states for each class.
        emission: The family. By default, a diagonal Gaussian.
        transitions: As for `sojourn.fit`.
        class_prior: (n_classes,). By default, the classes' shares of the sequences.
        restarts: As for `sojourn.fit`.
        n_iter: The most iterations in a run.
        tol: As for `sojourn.fit`.
        random_state: The seed for the initial models.

    Examples:
        >>> from sojourn.sklearn import HMMClassifier
        >>> classifier = HMMClassifier(1).fit([[0.0, 1.0, 0.5], [8.0, 9.0, 7.0]], ["low", "high"])
        >>> classifier.predict([[7.5, 8.5]]).tolist()
        ['high']
    """

    def __init__(
        self,
        n_components: int = 2,
        emission: Emission | None = None,
        *,
        transitions: Transitions | None = None,
        class_prior: ArrayLike | None = None,
        restarts: int | None = None,
        n_iter: int = ITERATIONS,
        tol: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_components, self.emission, self.transitions = n_components, emission, transitions
        self.class_prior, self.restarts = class_prior, restarts
        self.n_iter, self.tol, self.random_state = n_iter, tol, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit a model to each class, given (n_sequences,) classes `y`."""
        data, classes = _sequences(X), column_or_1d(y, warn=True)
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes)

        self.model_ = SequenceClassifier.fit(
            data,
            classes.tolist(),
            Gaussian(structure="diag") if self.emission is None else self.emission,
            self.n_components,
            transitions=self.transitions,
            shares=self.class_prior,
            restarts=self.restarts,
            max_iter=self.n_iter,
            tol=self.tol,
            seed=0 if self.random_state is None else seed_of(self.random_state),
            progress=False,
        )
        self.classes_ = np.array(self.model_.classes).astype(classes.dtype)
        return self

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """(n_sequences, n_classes): the logs of `predict_proba`."""
        check_is_fitted(self)
        return self.model_.log_probabilities(_sequences(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """(n_sequences, n_classes): the probability of each class, given each sequence."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: ArrayLike) -> Array:
        """(n_sequences,): the most probable class of each sequence."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def _sequences(X: Any) -> Sequences:
    """Each item is a table, a 1-D array or a string; so each row of a 2-D array is a sequence of numbers."""
    if isinstance(X, Sequences):
        return X
    if isinstance(X, str):
        raise DataError("X must be a list of sequences, not one string")
    if not isinstance(X, list | tuple) and len(getattr(X, "shape", ())) != 1:
        return Sequences(
            np.atleast_3d(check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X"))
        )
    items = [np.array(list(item)) if isinstance(item, str) else item for item in X]
    items = [item if frames.is_frame(item) else np.asanyarray(item) for item in items]
    if any(item.shape == () for item in items):
        raise DataError("each item of X must be a sequence. Reshape your data with [X] if it is only one")
    return Sequences(items)
