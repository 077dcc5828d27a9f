"""Moving comments from one version of a YAML file to another."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarToken, SequenceNode

type KeyPath = tuple[str, ...]


def find_comments(text: str) -> dict[int, str]:
    """Map each line number that has a comment to the comment."""
    masked = list(text)
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, ScalarToken):  # a '#' inside a scalar starts no comment
            start = token.start_mark.index
            start = text.find("\n", start) if token.style in ("|", ">") else start
            masked[start : token.end_mark.index] = text[start : token.end_mark.index].replace("#", "_")
    lines = zip("".join(masked).split("\n"), text.split("\n"), strict=True)
    return {index: line[mask.index("#") :] for index, (mask, line) in enumerate(lines) if "#" in mask}


def strip_comments(text: str) -> str:
    """Return ``text`` without its comments."""
    comments = find_comments(text)
    lines = text.split("\n")
    for index in sorted(comments, reverse=True):
        remainder = lines[index].removesuffix(comments[index]).rstrip()
        lines[index : index + 1] = [remainder] if remainder else []
    return "\n".join(lines)


def copy_comments(source: str, target: str, excluded: Collection[str]) -> str:
    """Add each comment of ``source`` to the same entry of ``target``, or to its nearest remaining parent."""
    source_paths = dict(reversed(list(_list_entries(YAML().compose(source)))))
    target_lines = {path: index for index, path in _list_entries(YAML().compose(target))}
    lines = target.split("\n")
    commented_lines = set(find_comments(target))
    comments_above = defaultdict(list)
    for index, comment in find_comments(source).items():
        if comment in excluded:
            continue
        path = next((source_paths[line] for line in sorted(source_paths) if line >= index), ())
        parents = (path[:length] for length in range(len(path), 0, -1))
        destination = next((target_lines[parent] for parent in parents if parent in target_lines), len(lines) - 1)
        if index in source_paths and path in target_lines and destination not in commented_lines:
            lines[destination] += f"  {comment}"
            commented_lines.add(destination)
        else:
            comments_above[destination].append(comment)
    for index, comments in comments_above.items():
        indent = re.split(r"\S", lines[index])[0]
        lines[index] = "".join(f"{indent}{comment}\n" for comment in comments) + lines[index]
    return "\n".join(lines)


def _list_entries(node: Any, path: KeyPath = ()) -> Iterator[tuple[int, KeyPath]]:
    """Yield the line number and the path of each key and list item. An item's path ends with its name."""
    if isinstance(node, MappingNode):
        for key, value in node.value:
            yield key.start_mark.line, (*path, key.value)
            yield from _list_entries(value, (*path, key.value))
    elif isinstance(node, SequenceNode):
        for item in node.value:
            if isinstance(item, MappingNode | SequenceNode):
                yield from _list_entries(item, path)
            else:
                yield item.start_mark.line, (*path, item.value)
