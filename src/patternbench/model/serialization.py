"""Converting an estimator to and from a JSON document and a dict of arrays."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from patternbench.core.estimator import Classifier, Estimator, is_learned_attribute
from patternbench.core.exceptions import InputError
from patternbench.core.options import build_from_options
from patternbench.datasets.archive import encode_header
from patternbench.model.determinism import is_reproducible

type Arrays = dict[str, np.ndarray]
_ARRAY_TAG = "array"
_ITEMS_TAG = "keys and values"


def serialise_estimator(estimator: Estimator, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """Return the JSON document of ``estimator``, and add its arrays to ``arrays`` under keys starting ``prefix``."""
    return {
        "options": estimator.get_params(),
        "learned": _encode_value(estimator.get_learned_attributes(), prefix, arrays),
    }


def serialise_fields(instance: Any, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """Return the JSON document of the dataclass ``instance``, and add its arrays to ``arrays``."""
    return {
        field.name: _encode_value(getattr(instance, field.name), f"{prefix}.{field.name}", arrays)
        for field in fields(instance)
    }


def deserialise_fields[T](cls: type[T], document: dict[str, Any], arrays: Arrays) -> T:
    """Return the instance of ``cls`` that `serialise_fields` stored in ``document`` and ``arrays``."""
    return cls(**{name: _decode_value(value, arrays) for name, value in document.items()})


def _encode_value(value: Any, path: str, arrays: Arrays) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[path] = value
        return {_ARRAY_TAG: path}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_encode_value(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        received = "an array of objects" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise InputError(f"{path} is {received}; expected an array, a number, a string, or a list or dict of them")
    if all(isinstance(key, str) and key.isidentifier() and key != _ARRAY_TAG for key in value):
        return {key: _encode_value(item, f"{path}.{key}", arrays) for key, item in value.items()}
    return {_ITEMS_TAG: _encode_value(list(value.items()), path, arrays)}  # JSON would convert the keys to strings


def deserialise_estimator(cls: type[Any], document: dict[str, Any], arrays: Arrays) -> Any:
    """Return the fitted instance of ``cls`` that `serialise_estimator` stored in ``document`` and ``arrays``."""
    estimator = build_from_options(cls, document["options"])
    for name, value in document["learned"].items():
        if is_learned_attribute(name):
            vars(estimator)[name] = _decode_value(value, arrays)
    return estimator


def _decode_value(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return [_decode_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if _ARRAY_TAG in value:
        return arrays[value[_ARRAY_TAG]]
    if _ITEMS_TAG in value:
        return {_decode_key(key): _decode_value(item, arrays) for key, item in value[_ITEMS_TAG]}
    return {key: _decode_value(item, arrays) for key, item in value.items()}


def _decode_key(key: Any) -> Any:
    return tuple(map(_decode_key, key)) if isinstance(key, list) else key


def require_round_trip(classifier: Classifier, X: np.ndarray) -> None:
    """Raise `InputError` if serialising and deserialising ``classifier`` changes its scores for ``X``."""
    arrays: Arrays = {}
    document = json.loads(encode_header(serialise_estimator(classifier, "classifier", arrays)))
    scores = classifier.predict_scores(X)
    try:
        restored = deserialise_estimator(type(classifier), document, arrays)
        if is_reproducible(scores, lambda: restored.predict_scores(X)):
            return
        if not is_reproducible(scores, lambda: classifier.predict_scores(X)):  # random scores cannot be compared
            return
        problem = "gives different scores"
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"fails ({error})"
    message = f"after saving and loading, {type(classifier).__name__} {problem}. "
    message += "Only attributes that end in '_' are saved"
    known_attributes = {*classifier.get_params(), *classifier.get_learned_attributes(), "feature_cache"}
    if unsaved_attributes := set(vars(classifier)) - known_attributes:
        message += f"; not saved: {', '.join(sorted(unsaved_attributes))}"
    raise InputError(message)
