"""Search spaces: the defaults of a classifier and its steps, or an experiment's block under ``tuning``."""

import copy
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from patternbench.core.exceptions import OptionError, prefix_option_path
from patternbench.core.options import FiniteFloat, build_from_options, validate_options
from patternbench.model.config import ExperimentConfig, get_step_name, get_step_type
from patternbench.utils.dotted_paths import ItemSetter, get_by_path, set_by_path

_STEP_OPTION = re.compile(r"preprocess\.(?P<index>\d+)\.(?P<step>\w+)\.(?P<option>.+)")


@dataclass
class Range:
    """A closed interval, of integers if ``low`` and ``high`` both are. ``log`` samples it log-uniformly."""

    low: int | FiniteFloat
    high: int | FiniteFloat
    log: bool = False

    def check_options(self) -> None:
        if self.low >= self.high:
            raise OptionError("low", f"got {self.low}; expected a value below high={self.high}")
        if self.log and self.low <= 0:
            raise OptionError("low", f"got {self.low}; expected a value above 0 with 'log: true'")


type Domain = Range | list[Any]
type SearchSpace = dict[str, Domain]


def build_search_space(config: ExperimentConfig, override: object = None) -> SearchSpace:
    """Return the domain of each option in ``override``, or else in the spaces of the classifier and the steps.

    An option name is a dotted path under ``options``, or one that starts with ``preprocess``.
    """
    definition = _merge_default_spaces(config) if override is None else override
    if not isinstance(definition, dict) or not definition:
        problem = f"{config.classifier} has no default search space" if override is None else f"got {override!r}"
        raise OptionError("", f"{problem}; expected a mapping of options to a list of values or to {{low, high, log}}")
    space: SearchSpace = {}
    for name, domain in definition.items():
        with prefix_option_path(str(name)):
            space[name] = domain if isinstance(domain, list) and domain else build_from_options(Range, domain)
            if override is not None:
                _validate_domain(config, name, space[name])
    return space


def get_option(config: ExperimentConfig, name: str) -> Any:
    """Return the value of the option ``name`` in ``config``, or its default."""
    if match := _match_step_option(config.preprocess, name):
        return get_by_path(config.create_steps()[int(match["index"])].get_params(), match["option"])
    block = {"options": config.create_classifier().get_params(), "preprocess": config.preprocess}
    return get_by_path(block, _get_option_path(name))


def set_option(
    block: Any,
    name: str,
    value: Any,
    set_item: ItemSetter = operator.setitem,
    apply_style: Callable[[Any], Any] = lambda value: value,
) -> None:
    """Set the option ``name`` to ``value`` in an experiment's ``block`` of params.

    A step in a short form is first expanded to ``{step: {option: value}}``. ``apply_style`` converts new values.
    """
    if match := _match_step_option(block.get("preprocess"), name):
        _expand_step(block["preprocess"], int(match["index"]), apply_style)
    try:
        set_by_path(block, _get_option_path(name), apply_style(value), set_item)
    except LookupError as error:
        raise OptionError("", f"option path {name!r} does not exist: {error}") from None


def replace_options(config: ExperimentConfig, values: dict[str, Any]) -> ExperimentConfig:
    """Return a copy of ``config`` with ``values``, which are keyed by option name."""
    block: dict[str, Any] = copy.deepcopy({"options": config.options, "preprocess": config.preprocess})
    for name, value in values.items():
        set_option(block, name, value)
    return replace(config, **block)


def _merge_default_spaces(config: ExperimentConfig) -> dict[str, Any]:
    space = dict(config.create_classifier().get_search_space())
    for index, (item, step) in enumerate(zip(config.preprocess or (), config.create_steps(), strict=True)):
        for option, domain in step.get_search_space().items():
            space[f"preprocess.{index}.{get_step_name(item)}.{option}"] = domain
    return space


def _match_step_option(preprocess: list[Any] | None, name: str) -> re.Match[str] | None:
    """Match ``name`` against ``preprocess.INDEX.STEP.OPTION``, where ``preprocess`` has STEP at INDEX."""
    match = _STEP_OPTION.fullmatch(str(name))
    item = match and get_by_path(preprocess, match["index"])
    return match if match and item and get_step_name(item) == match["step"] else None


def _expand_step(preprocess: list[Any], index: int, apply_style: Callable[[Any], Any]) -> None:
    """Rewrite ``preprocess[index]`` from ``step`` or ``{step: value}`` to ``{step: {option: value}}``, in place."""
    item = preprocess[index]
    name = get_step_name(item)
    if isinstance(item, str):
        preprocess[index] = apply_style({name: {}})
    elif not isinstance(item[name], dict | None):
        item[name] = apply_style({fields(get_step_type(name))[0].name: item[name]})


def _get_option_path(name: str) -> str:
    return name if str(name).partition(".")[0] == "preprocess" else f"options.{name}"


def _validate_domain(config: ExperimentConfig, name: str, domain: Domain) -> None:
    values = [domain.low, domain.high] if isinstance(domain, Range) else domain
    for value in values:
        try:
            validate_options(replace_options(config, {name: value}))
        except OptionError as error:
            raise OptionError("", error.problem) from None
