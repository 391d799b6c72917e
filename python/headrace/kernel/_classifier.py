"""Classification on columns of +1 and -1: what the classifiers share, and the one by least squares."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _estimator, _sparse, _values
from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named, naming, sklearn_type
from headrace._ranks import Comm, Ranks, ranks_of
from headrace.kernel._base import Callback, Estimator, KernelLike, PenaltyLike, RandomState
from headrace.kernel._kernels import optional_floats

_ALONE = Ranks(None)


def _is_missing(label: object) -> bool:
    return label is None or type(label).__name__ in ("NAType", "NaTType") or label != label  # noqa: PLR0124 (NaN)


def _labels(y: AnyArray) -> NDArray[Any]:
    labels = _arrays.to_numpy(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        category = sklearn_type("DataConversionWarning", UserWarning)
        warnings.warn("A column-vector y was passed when a 1d array was expected.", category, stacklevel=3)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y has shape {labels.shape}; y should be a 1d array of labels.")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold labels.")
    if labels.dtype.kind in "fmM":
        missing = ~np.isfinite(labels)
    else:
        # In a list with text, NumPy has turned a NaN into "nan".
        loose = np.array(y, dtype=object).ravel() if isinstance(y, list | tuple) else labels
        missing = np.array([_is_missing(label) for label in loose] if loose.dtype.kind in "OT" else [], dtype=bool)
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        missing = np.ma.getmaskarray(y)
    if missing.any():
        raise ValueError(f"y[{missing.argmax()}] is NaN, infinite or missing; drop the row or fill the label in.")
    if labels.dtype.kind == "f" and (fractional := labels != np.floor(labels)).any():
        place = fractional.argmax()
        raise ValueError(
            f"Unknown label type: continuous (y[{place}] is {labels[place]}). Use KernelRidge for numbers."
        )
    return labels


def _distinct(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The classes, ascending, and each label's place among them."""
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y mixes kinds of label that cannot be sorted ({error}).") from None


def _accuracy(actual: NDArray[Any], predicted: NDArray[Any], weights: NDArray[np.float64]) -> float:
    return float(np.average(predicted == actual, weights=weights))


class Classifier(Estimator):
    """Labels of any sortable type, and their weights."""

    class_weight: Mapping[Any, float] | str | None
    classes_: NDArray[Any]

    def _class_factors(self, classes: NDArray[Any]) -> dict[int, float] | None:
        if not isinstance(self.class_weight, Mapping):
            if self.class_weight is None:
                return {}
            _values.choice("class_weight, unless a dict,", self.class_weight, ["balanced"])
            return None
        codes = {label: code for code, label in enumerate(classes.tolist())}
        unknown = [label for label in self.class_weight if label not in codes]
        # A fold of a cross-validation may lack a class; but a stray key beside an unweighted class is a typo.
        if unknown and not codes.keys() <= self.class_weight.keys():
            raise ValueError(f"class_weight names the label {unknown[0]!r}, which y lacks.")
        known = self.class_weight.keys() & codes.keys()
        return {codes[label]: _values.number(f"class_weight[{label!r}]", self.class_weight[label]) for label in known}

    def _encode(self, core: Any, y: AnyArray, ranks: Ranks = _ALONE) -> tuple[AnyArray, NDArray[Any]]:
        with ranks.together():
            own, codes = _distinct(_labels(y))
        known = [labels for labels in ranks.gathered("labels", own) if len(labels)] or [own]
        with ranks.together():
            if len({labels.dtype.kind in "SUT" for labels in known if labels.dtype.kind != "O"}) > 1:
                raise ValueError("Unknown label type: y holds text on some ranks, and numbers on others.")
            if {labels.dtype.kind for labels in known} == {"i", "u"}:  # NumPy would join them as floats.
                common = np.int64 if all(labels[-1] < 2**63 for labels in known) else object
                known, own = [labels.astype(common) for labels in known], own.astype(common)
            classes = _distinct(np.concatenate(known))[0]
            core.class_weight = self._class_factors(classes)
            if len(known) > 1 and len(own):
                codes = np.searchsorted(classes, own)[codes]
        return codes.astype(np.int64, copy=False), classes

    def fit(self, X: AnyArray, y: AnyArray, sample_weight: AnyArray = None, *, comm: Comm = None) -> Self:
        """Fit the labels y, of shape (n,) and any sortable type, on X, of shape (n, d).

        With `comm`, an mpi4py communicator, each rank gives its own rows, and all get the model of all the rows.
        """
        with ranks_of(comm) as ranks:
            try:
                with ranks.together():
                    core = self._prepare(X, y)
                codes, classes = self._encode(core, y, ranks)
            except ValueError as error:
                raise named(f"{type(self).__name__}.fit", error) from None
            self._fit(core, X, codes, sample_weight, ranks, one_column=len(classes) == 2)
        self.classes_ = classes
        self._warn_if_short()
        return self

    def decision_function(self, X: AnyArray) -> AnyArray:
        """Return the scores: (n,) for two classes, positive for the second; otherwise (n, classes)."""
        return self._evaluate("decision_function", X).result

    def predict(self, X: AnyArray) -> AnyArray:
        """Return the labels: in X's array type if they are numbers, and otherwise in a NumPy array."""
        found = self._evaluate("predict", X).raw_result
        return _arrays.like(_sparse.dense_stand_in(X), self.classes_[np.searchsorted(self._model.classes, found)])

    def score(self, X: AnyArray, y: AnyArray, sample_weight: AnyArray = None) -> Any:
        """Return the accuracy."""
        with naming(f"{type(self).__name__}.score"):
            labels, weights = _labels(y), optional_floats("sample_weight", sample_weight)
        return self._score(X, labels, weights, _accuracy)

    def _extras(self) -> dict[str, Any]:
        kind = self.classes_.dtype.kind
        labels = (self.classes_.astype(str) if kind == "M" else self.classes_).tolist()
        labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
        if kind == "S":
            labels = [label.decode("latin-1") for label in labels]
        if not all(isinstance(label, str | int | float) for label in labels):
            raise ValueError("save: only labels that are text or numbers can be stored; convert them, or use pickle.")
        return super()._extras() | {
            "classes": labels,
            "classes_dtype": kind if kind in "STU" else self.classes_.dtype.str,
        }

    def _restore(self, extras: Mapping[str, Any]) -> None:
        super()._restore(extras)
        codes = self._model.classes
        stored, dtype = extras.get("classes", codes), extras.get("classes_dtype")
        if dtype == "S":
            stored = [label.encode("latin-1") for label in stored]
        self.classes_ = np.array(stored, dtype=dtype).reshape(len(codes))
        labels = dict(zip(codes, self.classes_.tolist(), strict=True))
        factors = self._fitted.class_weight
        self.class_weight = "balanced" if factors is None else {labels[code]: factors[code] for code in factors} or None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags(
            "classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=self._input_tags()
        )


class KernelRidgeClassifier(Classifier):
    """Fits a column of +1 and -1 for each class (one column for two classes), and predicts the largest.

    Parameters
    ----------
    class_weight
        A dict from label to a factor on the sample weights, or ``"balanced"``. The rest are as for `KernelRidge`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> labels = np.where(np.hypot(*X.T) < 1, "inside", "outside")
    >>> KernelRidgeClassifier(centers=100, random_state=0).fit(X, labels).predict([[0, 0], [2, 0]]).tolist()
    ['inside', 'outside']
    """

    _core_type = _core.KernelRidgeClassifier

    def __init__(
        self,
        kernel: KernelLike = None,
        *,
        penalty: PenaltyLike = 1e-6,
        centers: int | AnyArray | None = None,
        jitter: float | None = None,
        tol: float = 1e-3,
        max_iter: int = 100,
        preconditioner: str = "auto",
        fit_intercept: bool = False,
        warm_start: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: RandomState = None,
        store_kernel: bool | str = "auto",
        device: DeviceLike = None,
        memory: MemoryLike = None,
        callback: Callback | None = None,
    ) -> None:
        # scikit-learn reads the parameters from the signature, so it must list them all.
        arguments = locals()
        vars(self).update({name: arguments[name] for name in _estimator.defaults(KernelRidgeClassifier)})
