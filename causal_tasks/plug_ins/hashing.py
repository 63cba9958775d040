"""This module hashes what Python code says, whatever its comments, blank lines and formatting.

Docstrings count, because code can read them and may use them as prompts.
"""

import ast
import hashlib
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from causal_tasks.plug_ins.sources import Sources

# These fields record only how something was spelt, such as the prefix `u` of a string.
_IGNORED_FIELDS = ("kind", "type_comment", "type_ignores")
_CACHE_SIZE = 1024


@lru_cache(_CACHE_SIZE)
def normalise_code(content: bytes) -> bytes:
    """Return a description of a module's syntax tree, which is empty if the module has no statements.

    Unlike that of `ast.dump`, the description is the same under each version of Python. Content that is no Python
    source, such as a compiled module, is returned as it is.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return content
    if not tree.body:
        return b""
    lines = []
    # The loop also visits the nodes that it appends, so a long chain of operators needs no deep recursion.
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        fields = [f"{name}={_describe_value(value, nodes)}" for name, value in _list_fields(node)]
        lines.append(f"{type(node).__name__}({','.join(fields)})")
    return "\n".join(lines).encode()


def _list_fields(node: ast.AST) -> list[tuple[str, Any]]:
    """Return a node's fields by name. Empty ones are left out, since each version of Python adds some."""
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.JoinedStr):
        # Some versions of Python leave empty texts between the parts of an f-string.
        fields["values"] = [part for part in node.values if not isinstance(part, ast.Constant) or part.value]
    return [
        (name, fields[name])
        for name in sorted(fields)
        if name not in _IGNORED_FIELDS and fields[name] not in (None, [])
    ]


def _describe_value(value: Any, nodes: list[ast.AST]) -> str:
    """Return the text of a field's value. A node in it is marked, and added to `nodes` for a line of its own."""
    if isinstance(value, list):
        return f"[{','.join(_describe_value(item, nodes) for item in value)}]"
    if isinstance(value, ast.AST):
        nodes.append(value)
        return "*"
    # Python refuses to write a very long integer in decimals.
    return hex(value) if type(value) is int else ascii(value)


def hash_modules(main: bytes, imported: Sources, normalise: Callable[[bytes], bytes] = normalise_code) -> str:
    """Return one hash for the content of a plug-in's module and for the modules that it imports."""
    digest = hashlib.sha256(normalise(main))
    for name, source in sorted(imported.items()):
        if code := normalise(source.content):
            digest.update(f"\0{name}\0".encode() + code)
    return digest.hexdigest()
