"""This module reads and writes the Bayesian Interchange Format (BIF), which holds discrete networks."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.network import Network, Node
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.parameters import validate

# BIF cannot hold a structure alone. One is written with uniform tables, which this property tells the reader to ignore.
_STRUCTURE_ONLY = "structure_only"
_MAX_TABLE_ROWS = 1_000_000
_WORD = r'[^\s"{}()\[\];,|]+'
# A comment matches without filling the group, and so gives an empty token.
_TOKEN = re.compile(rf'//[^\n]*|/\*.*?\*/|("[^"]*"|[{{}}()\[\];|]|{_WORD})', re.DOTALL)


def parse(text: str) -> ReferenceGraph:
    """Parse a network with its probability tables, or raise `InputError` if the text is not valid BIF."""
    levels: dict[str, list[str]] = {}
    parents: dict[str, list[str]] = {}
    tables: dict[str, list[list[str]]] = {}
    has_tables = True
    for heading, statements in _split_into_blocks(text):
        kind = heading[0]
        names = _extract_words(heading[1:])
        if kind == "network":
            has_tables = ["property", _STRUCTURE_ONLY] not in statements
        elif kind == "variable" and len(names) == 1:
            levels[names[0]] = _parse_levels(names[0], statements)
        elif kind == "probability" and names:
            parents[names[0]] = names[1:]
            tables[names[0]] = statements
        else:
            raise InputError(f"not BIF: expected a network, variable or probability, got {' '.join(heading)[:60]!r}.")
    graph = Graph(levels, [(parent, node) for node in parents for parent in parents[node]])
    if not levels:
        raise InputError("not BIF: it declares no variable.")
    if incomplete := levels.keys() ^ tables.keys():
        raise InputError(f"{min(incomplete)!r} needs both a `variable` and a `probability` block.")
    if not has_tables:
        return ReferenceGraph(graph)
    nodes = {}
    for name in levels:
        probabilities = _parse_table(name, parents[name], tables[name], levels)
        nodes[name] = {"given": parents[name], "levels": levels[name], "probabilities": probabilities}
    return ReferenceGraph(graph, network=validate(Network, {"nodes": nodes}, "the network"))


def write(reference: ReferenceGraph) -> str:
    """Return a DAG as BIF, with its probability tables if all its nodes are discrete."""
    network = reference.network
    if not reference.graph.is_dag:
        raise InputError("BIF holds DAGs only. Use another format.")
    lines = ["network unknown {"]
    if network is not None and all(node.levels for node in network.nodes.values()):
        nodes = network.nodes
    else:
        nodes = _make_uniform_nodes(reference.graph)
        lines.append(f"  property {_STRUCTURE_ONLY};")
    lines.append("}")
    for name, node in nodes.items():
        lines.append(f"variable {_format_names([name])} {{")
        lines.append(f"  type discrete [ {len(node.levels)} ] {{ {_format_names(node.levels)} }};")
        lines.append("}")
    for name in nodes:
        lines += _format_probability_block(name, nodes)
    return "\n".join([*lines, ""])


def _split_into_blocks(text: str) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Yield the tokens before each top-level brace, and the tokens of each statement within it."""
    heading: list[str] = []
    statements: list[list[str]] = [[]]
    depth = 0
    for token in filter(None, _TOKEN.findall(text)):
        if token == "{":
            depth += 1
        elif token == "}":
            depth -= 1
        if depth == 0 and token == "}":
            yield heading or [""], [statement for statement in statements if statement]
            heading = []
            statements = [[]]
        elif depth == 0:
            heading.append(token)
        elif token == ";":
            statements.append([])
        elif depth > 1 or token != "{":
            statements[-1].append(token)
    if depth or heading:
        raise InputError("not BIF: its last block is not closed.")


def _extract_words(tokens: Sequence[str]) -> list[str]:
    return [token.strip('"') for token in tokens if token not in ("{", "}", "(", ")", "|")]


def _parse_levels(name: str, statements: Sequence[list[str]]) -> list[str]:
    for statement in statements:
        if statement[:2] == ["type", "discrete"] and "{" in statement:
            return _extract_words(statement[statement.index("{") :])
    raise InputError(f"The variable {name!r} needs `type discrete [ N ] {{ ... }};`.")


def _parse_table(
    name: str, parents: Sequence[str], statements: Sequence[list[str]], levels: Mapping[str, list[str]]
) -> list[list[str]]:
    """Return a node's probabilities as text, with one row for each combination of its parents' levels."""
    _check_table_size(name, [len(levels[parent]) for parent in parents])
    combinations = list(product(*(levels[parent] for parent in parents)))
    rows_by_combination: dict[tuple[str, ...], list[str]] = {}
    default_row = None
    for keyword, *tokens in statements:
        if keyword == "table":
            # The node's own level varies slowest.
            return [tokens[row :: len(combinations)] for row in range(len(combinations))]
        if keyword == "default":
            default_row = tokens
        elif keyword == "(" and ")" in tokens:
            closing = tokens.index(")")
            rows_by_combination[tuple(_extract_words(tokens[:closing]))] = tokens[closing + 1 :]
    if impossible := rows_by_combination.keys() - set(combinations):
        raise InputError(f"{name!r} has a row for {min(impossible)}, which its parents {list(parents)} cannot take.")
    rows = []
    for combination in combinations:
        row = rows_by_combination.get(combination, default_row)
        if row is None:
            raise InputError(f"{name!r} has no probabilities for {combination}.")
        rows.append(row)
    return rows


def _check_table_size(name: str, level_counts: Sequence[int]) -> None:
    if math.prod(level_counts) > _MAX_TABLE_ROWS:
        raise InputError(f"The table of {name!r} would have more than {_MAX_TABLE_ROWS:,} rows.")


def _make_uniform_nodes(graph: Graph) -> dict[str, Node]:
    """Return binary nodes with uniform tables, for a graph whose parameters are unknown or not discrete."""
    nodes = {}
    for name, parents in graph.parents().items():
        _check_table_size(name, [2] * len(parents))
        row_count = 2 ** len(parents)
        nodes[name] = Node(given=tuple(parents), levels=("no", "yes"), probabilities=((0.5, 0.5),) * row_count)
    return nodes


def _format_probability_block(name: str, nodes: Mapping[str, Node]) -> list[str]:
    node = nodes[name]
    variables = _format_names([name])
    if node.given:
        variables += f" | {_format_names(node.given)}"
    lines = [f"probability ( {variables} ) {{"]
    combinations = product(*(nodes[parent].levels for parent in node.given))
    for combination, row in zip(combinations, node.probabilities, strict=True):
        row_label = f"({_format_names(combination)})" if combination else "table"
        lines.append(f"  {row_label} {', '.join(map(str, row))};")
    lines.append("}")
    return lines


def _format_names(names: Sequence[str]) -> str:
    """Return the names separated by commas, with quotes around any that is not one word or could start a comment."""
    words = []
    for name in names:
        if '"' in name:
            raise InputError(f"BIF cannot hold the name {name!r}. Use another format.")
        is_plain = re.fullmatch(_WORD, name) and not name.startswith("/")
        words.append(name if is_plain else f'"{name}"')
    return ", ".join(words)
