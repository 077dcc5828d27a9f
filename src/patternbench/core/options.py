"""Options are dataclass fields, validated against their type annotations."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from patternbench.core.exceptions import OptionError, prefix_option_path, require_choice

Count = Annotated[int, Field(ge=1, le=10**9)]
NonNegativeInt = Annotated[int, Field(ge=0, le=10**9)]
SideLength = Annotated[int, Field(ge=1, le=4096)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
FiniteFloat = Annotated[float, Field(allow_inf_nan=False)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
UnitFloat = Annotated[float, Field(ge=0, le=1)]
HalfOpenUnitFloat = Annotated[float, Field(ge=0, lt=1)]
OpenUnitFloat = Annotated[float, Field(gt=0, lt=1)]
Metric = Literal["accuracy", "balanced_accuracy", "macro_f1"]
ClassWeight = Literal["balanced"] | dict[str | int, PositiveFloat] | None


@cache
def _get_validators(cls: type) -> dict[str, TypeAdapter[Any]]:
    return {field.name: TypeAdapter(cast(Any, field.type)) for field in dataclasses.fields(cls)}


def _convert_to_builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def validate_options(instance: Any) -> None:
    """Raise `OptionError` if a field of a dataclass instance violates its annotation.

    Parameters
    ----------
    instance : dataclass instance
        If it has a ``check_options`` method, that is called last, for constraints between fields.

    Examples
    --------
    >>> Pool = dataclasses.make_dataclass("Pool", [("size", Count)])
    >>> try:
    ...     validate_options(Pool(size=0))
    ... except OptionError as error:
    ...     print(error)
    size: got 0; expected: greater than or equal to 1
    """
    cls: type = type(instance)
    for name, validator in _get_validators(cls).items():
        value = getattr(instance, name)
        builtin_value = _convert_to_builtin(value)
        if isinstance(builtin_value, tuple):
            builtin_value = list(builtin_value)
        if isinstance(value, dict):
            builtin_value = {_convert_to_builtin(key): _convert_to_builtin(item) for key, item in value.items()}
        try:
            validator.validate_python(builtin_value, strict=True)
        except ValidationError as error:
            constraints = dict.fromkeys(detail["msg"].removeprefix("Input should be ") for detail in error.errors())
            raise OptionError(name, f"got {value!r}; expected: {'; or '.join(constraints)}") from None
    if hasattr(instance, "check_options"):
        instance.check_options()


def build_from_options[T](cls: type[T], options: object) -> T:
    """Instantiate and validate a dataclass. Unknown, missing or invalid options raise `OptionError`.

    Parameters
    ----------
    cls : type
        The dataclass.
    options : mapping or None
        Values by field name. None selects the defaults.

    Returns
    -------
    object
        An instance of ``cls``.

    Examples
    --------
    >>> Pool = dataclasses.make_dataclass("Pool", [("size", Count, 2)])
    >>> build_from_options(Pool, {"size": 3})
    Pool(size=3)
    """
    names = list(_get_validators(cls))  # type: ignore[arg-type]
    options = {} if options is None else options
    if not isinstance(options, Mapping):
        raise OptionError("", f"got {options!r}; expected a mapping with keys from: {', '.join(names)}")
    for key in options:
        if key not in names and isinstance(vars(cls).get(key), int | float | str):
            raise OptionError(key, f"to be an option, it needs an annotation, and {cls.__name__} needs @dataclass")
        require_choice(key, names, "key", path=str(key))
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.name not in options and field.default is field.default_factory is dataclasses.MISSING:
            raise OptionError(field.name, "is required")
    instance = cls(**options)
    validate_options(instance)
    return instance


def build_steps[T](steps: Collection[Any], get_type: Callable[[str], type[T]], noun: str) -> list[T]:
    """Instantiate a list of layers or preprocessing steps.

    Parameters
    ----------
    steps : collection
        Each item is ``name``, ``{name: value of the first option}`` or ``{name: {option: value}}``.
    get_type : callable
        Returns the dataclass for a name.
    noun : str
        What an item denotes, for error messages.

    Returns
    -------
    list
        One validated instance per item.

    Examples
    --------
    >>> Pool = dataclasses.make_dataclass("Pool", [("size", Count, 2)])
    >>> build_steps(["pool", {"pool": 3}, {"pool": {"size": 4}}], lambda name: Pool, "layer")
    [Pool(size=2), Pool(size=3), Pool(size=4)]
    """
    instances = []
    for index, step in enumerate(steps):
        with prefix_option_path(f"[{index}]"):
            if isinstance(step, Mapping) and len(step) != 1:
                raise OptionError("", f"got {step!r}; expected one {noun} per item, with its options nested in it")
            [(name, options)] = step.items() if isinstance(step, Mapping) else [(step, None)]
            step_type = get_type(name)
            names = list(_get_validators(step_type))  # type: ignore[arg-type]
            if names and options is not None and not isinstance(options, Mapping):
                options = {names[0]: options}
            with prefix_option_path(name):
                instances.append(build_from_options(step_type, options))
    return instances


def build_source[T](settings: object, source_types: Mapping[str, type[T]]) -> T:
    """Instantiate the dataclass that ``settings["source"]`` selects.

    Parameters
    ----------
    settings : mapping
        The key ``"source"`` and the options of that source.
    source_types : mapping
        Dataclasses by source name.

    Returns
    -------
    object
        The validated instance.

    Examples
    --------
    >>> Circles = dataclasses.make_dataclass("Circles", [("noise", NonNegativeFloat)])
    >>> build_source({"source": "circles", "noise": 0.1}, {"circles": Circles})
    Circles(noise=0.1)
    """
    if not isinstance(settings, Mapping) or "source" not in settings:
        raise OptionError("source", f"is required. Valid choices: {', '.join(source_types)}")
    require_choice(settings["source"], source_types, "source", "source")
    options = {key: value for key, value in settings.items() if key != "source"}
    return build_from_options(source_types[settings["source"]], options)
