"""Round-trip editing of ``params.yaml``, which preserves its comments and key order."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.tokens import CommentToken

from patternbench.pipeline import project
from patternbench.utils.fs import write_text

_MAX_FLOW_STYLE_WIDTH = 100
_TRAILING_COMMENT_INDEX = 2  # among the four comment slots that ruamel.yaml keeps for each key


def _create_yaml(indent_lists: bool = True) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.brace_single_entry_mapping_in_flow_sequence = True
    if indent_lists:
        yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def load_document(content: bytes) -> Any:
    """Parse ``content`` into a document that preserves comments and formatting."""
    project.parse_yaml(content, project.PARAMS)  # raises InputError with the line number
    return _create_yaml().load(content)


def dump_document(document: Any, indent_lists: bool = True) -> str:
    """Serialise ``document``. With ``indent_lists``, list items are indented under their key."""
    stream = io.StringIO()
    _create_yaml(indent_lists).dump(document, stream)
    return stream.getvalue()


def save_params(document: Any, root: Path) -> None:
    """Write ``document`` atomically to the ``params.yaml`` in ``root``."""
    write_text(root / project.PARAMS, dump_document(document))


def apply_yaml_style(value: Any, block: bool = False) -> Any:
    """Return ``value`` with short collections in flow style. ``block`` forces block style at the top level."""
    if not isinstance(value, dict | list):
        return value
    node = (
        CommentedSeq(map(apply_yaml_style, value))
        if isinstance(value, list)
        else CommentedMap((key, apply_yaml_style(child)) for key, child in value.items())
    )
    if block or len(repr(value)) > _MAX_FLOW_STYLE_WIDTH:
        node.fa.set_block_style()
    else:
        node.fa.set_flow_style()
    return node


def ensure_section(document: Any, *keys: str) -> Any:
    """Return the mapping at the path ``keys`` in block style, creating any missing levels."""
    for key in keys:
        if document.get(key) is None:
            document[key] = CommentedMap()
        document = document[key]
        document.fa.set_block_style()
    return document


def set_entry(parent: Any, key: Any, value: Any) -> None:
    """Set ``parent[key] = value``, inserting a new key before the comments that precede the next block."""
    if _is_block_mapping(parent) and key not in parent:
        # ruamel.yaml attaches those comments to the last entry of the innermost mapping.
        innermost = parent
        last_key = list(parent)[-1]
        while _is_block_mapping(innermost[last_key]):
            innermost = innermost[last_key]
            last_key = list(innermost)[-1]
        comment_slots = innermost.ca.items.get(last_key)
        comment = comment_slots[_TRAILING_COMMENT_INDEX] if comment_slots else None
        if comment and isinstance(value, dict | list):
            parent.insert(len(parent) - 1, key, value)
        elif comment:
            inline_comment, _, following_lines = comment.value.partition("\n")
            moved_comment = CommentToken(f"\n{following_lines}", CommentMark(0)) if following_lines else None
            parent.ca.items[key] = [None, None, moved_comment, None]
            comment.value = f"{inline_comment}\n"
            if not inline_comment:
                comment_slots[_TRAILING_COMMENT_INDEX] = None
    parent[key] = value


def _is_block_mapping(node: Any) -> bool:
    """Whether ``node`` is a non-empty mapping in block style."""
    return isinstance(node, CommentedMap) and bool(node) and not node.fa.flow_style()
