"""Updating ``dvc.yaml`` without losing the user's additions and comments."""

from collections.abc import Callable, Collection
from typing import Any

from patternbench.core.exceptions import InputError
from patternbench.pipeline import params_file, project
from patternbench.scaffold import yaml_comments


def merge_pipeline(
    template: bytes,
    current: bytes,
    migrate_stage: Callable[[dict[str, Any], bool], None] | None = None,
    obsolete_comments: Collection[str] = (),
) -> bytes:
    """Return ``template`` with the sections, stages, variables, entries and comments that only ``current`` has.

    ``migrate_stage(definition, is_built_in)`` may first edit each stage of ``current``.
    """
    _validate_pipeline(current)
    current_text = current.decode("utf-8-sig").replace("\r\n", "\n")
    user_entries = params_file.load_document(yaml_comments.strip_comments(current_text).encode())
    document = params_file.load_document(template)
    for item in user_entries.get("vars") or ():
        if isinstance(item, dict):  # DVC refuses a variable that is defined twice
            item = {key: value for key, value in item.items() if key not in document["vars"][0]}
        if item:
            document["vars"].append(item)
    for name, stage in (user_entries.get("stages") or {}).items():
        definition = project.get_stage_definition(stage)
        if migrate_stage:
            migrate_stage(definition, name in document["stages"])
        if name in document["stages"]:
            _extend_stage(project.get_stage_definition(document["stages"][name]), definition)
        else:
            document["stages"][name] = stage
    for section, value in user_entries.items():
        document.setdefault(section, value)

    merged = params_file.dump_document(document)
    if project.parse_yaml(merged.encode(), project.PIPELINE) == project.parse_yaml(current, project.PIPELINE):
        return current
    template_comments = yaml_comments.find_comments(template.decode()).values()
    return yaml_comments.copy_comments(current_text, merged, {*template_comments, *obsolete_comments}).encode()


def _validate_pipeline(content: bytes) -> None:
    from dvc.schema import COMPILED_MULTI_STAGE_SCHEMA  # deferred: DVC is slow to import
    from dvc.utils.strictyaml import YAMLValidationError, validate

    pipeline = project.parse_yaml(content, project.PIPELINE)
    try:
        validate(pipeline, COMPILED_MULTI_STAGE_SCHEMA, path=project.PIPELINE.name)
    except YAMLValidationError as error:
        raise InputError(f"{error}. 'dvc status' shows where") from None


def _extend_stage(definition: dict[str, Any], user_entries: dict[str, Any]) -> None:
    for key, value in user_entries.items():
        if key not in ("deps", "params", "outs", "metrics", "plots"):
            definition.setdefault(key, value)
            continue
        entries = definition.get(key) or []
        entry_names = [_get_entry_name(entry) for entry in entries]
        if added := [entry for entry in value or () if _get_entry_name(entry) not in entry_names]:
            definition[key] = [*entries, *added]  # a new list, since stages share lists through anchors


def _get_entry_name(entry: Any) -> Any:
    """An entry is a path, or a mapping of one path to its flags."""
    return next(iter(entry), None) if isinstance(entry, dict) else entry
