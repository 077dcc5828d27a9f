"""Creating a search from a project's params, and writing the best options back."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from patternbench.core.exceptions import InputError, prefix_option_path, require_choice
from patternbench.core.options import build_from_options
from patternbench.datasets.split import Split
from patternbench.model.config import ExperimentConfig
from patternbench.pipeline import params_file, project, runner
from patternbench.pipeline.revision import Revision
from patternbench.pipeline.staleness import find_stale_reason
from patternbench.training.input_shape import load_for_experiments
from patternbench.training.search_space import Range, SearchSpace, build_search_space, replace_options, set_option
from patternbench.tuning.search import Search


@contextmanager
def open_search(root: Path, experiment: str) -> Iterator[Search]:
    """Lock and resume the search for ``experiment`` in the project at ``root``."""
    params = project.read_params(root)
    require_choice(experiment, params.get("experiments") or {}, "experiment")
    with prefix_option_path(f"experiments.{experiment}"):
        config = build_from_options(ExperimentConfig, params["experiments"][experiment])
    with prefix_option_path(f"tuning.{experiment}"):
        space = build_search_space(config, (params.get("tuning") or {}).get(experiment))
    with prefix_option_path(f"experiments.{experiment}"):
        data = load_for_experiments(_open_training_split(root, experiment), list_input_variants(config, space))
    journal_path = root / ".tuning" / f"{experiment}.journal"
    try:
        lock = FileLock(journal_path.with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another search for {experiment} is running") from None
    with lock:
        yield Search(config, space, data, journal_path)


def list_input_variants(config: ExperimentConfig, space: SearchSpace) -> Iterator[ExperimentConfig]:
    """Yield ``config``, and its variants with the preprocessing values that may need the largest images."""
    yield config
    for name, domain in space.items():
        if name.startswith("preprocess"):
            values = [domain.high] if isinstance(domain, Range) else domain
            yield from (replace_options(config, {name: value}) for value in values)


def _open_training_split(root: Path, experiment: str) -> Split:
    """Open the training split of ``experiment``, after running its data stage if that is stale."""
    revision = Revision(root)
    if find_stale_reason(revision, experiment, "data"):
        runner.run_pipeline(root, project.list_stage_names(revision.params, experiment)[:1])
    return Split.open(root / project.get_split_path(revision.params["experiments"][experiment]["dataset"], "train"))


def apply_options(root: Path, experiment: str, values: dict[str, Any], searched_block: dict[str, Any]) -> None:
    """Write ``values`` into the params of ``experiment``, unless they have changed from ``searched_block``."""
    content = (root / project.PARAMS).read_bytes()
    blocks = project.parse_yaml(content, project.PARAMS)["experiments"]
    if not project.is_same_config(searched_block, blocks.get(experiment)):
        raise InputError(f"{experiment} was edited during the search, so {project.PARAMS} was not modified")
    expected = {name: copy.deepcopy(block) for name, block in blocks.items()}  # separate copies resolve YAML aliases
    document = params_file.load_document(content)
    for name, value in values.items():
        set_option(expected[experiment], name, value)
        block = document["experiments"][experiment]
        set_option(block, name, value, params_file.set_entry, params_file.apply_yaml_style)

    # A YAML anchor may have propagated the edit to other experiments. If so, expand the blocks with the aliases.
    actual = project.parse_yaml(params_file.dump_document(document).encode(), project.PARAMS)["experiments"]
    anchor_name, *alias_names = [name for name in expected if name == experiment or actual[name] != expected[name]]
    if anchor_name != experiment:
        document = params_file.load_document(content)
        alias_names = [experiment]
    for name in alias_names:
        document["experiments"][name] = params_file.apply_yaml_style(expected[name], block=True)
    params_file.save_params(document, root)
