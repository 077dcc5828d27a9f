"""Reading and writing nested dicts and lists by a dotted path, in which an integer is a list index."""

import operator
from collections.abc import Callable
from typing import Any

type ItemSetter = Callable[[Any, Any, Any], None]


def get_by_path(document: Any, path: str) -> Any:
    """Return the value at ``path`` in ``document``, or None if there is none.

    Examples
    --------
    >>> get_by_path({"preprocess": [{"pca": 40}]}, "preprocess.0.pca")
    40
    """
    try:
        for key in path.split("."):
            document = document[_parse_key(document, key)]
    except LookupError, TypeError, ValueError:
        return None
    return document


def set_by_path(document: Any, path: str, value: Any, set_item: ItemSetter = operator.setitem) -> None:
    """Store ``value`` at ``path`` with ``set_item(container, key, value)``, creating missing dicts.

    Raises `LookupError` if ``path`` passes through a scalar or has an invalid list index.

    Examples
    --------
    >>> document = {}
    >>> set_by_path(document, "augment.shift", 2)
    >>> document
    {'augment': {'shift': 2}}
    """
    *parent_keys, last_key = path.split(".")
    try:
        for key in parent_keys:
            if isinstance(document, dict) and document.get(key) is None:
                set_item(document, key, {})
            document = document[_parse_key(document, key)]
        key = last_key
        set_item(document, _parse_key(document, key), value)
    except LookupError, TypeError, ValueError:
        raise LookupError(f"cannot resolve key {key!r} in {document!r}") from None


def _parse_key(container: Any, key: str) -> Any:
    return int(key) if isinstance(container, list) else key
