"""The wording of each question, and the files that replace it."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from string import Template
from typing import NamedTuple

import yaml

from causal_tasks.errors import InputError, quoted, suggestion
from causal_tasks.io.text import read_text
from causal_tasks.io.yaml_files import locate, read_yaml

DEFAULT = "default"
# Any template may use these.
_OF_THE_STUDY = ("opening", "domain", "names", "variables", "reply")
# Without them a reply could not be read, or would not fit its question, so they are added where they are left out.
_ALWAYS = ("limits", "reply")
_OF_A_PAIR = ("about", "these", "options", "first", "second")


class Wording(NamedTuple):
    """`fields` are its own. It must have one of the `telling` ones, or its questions would all be the same."""

    text: str
    fields: tuple[str, ...] = ()
    telling: tuple[str, ...] = ()


_STUDY, _DRAFT = "$opening\n\nThe study's variables:\n$variables\n\n", "$opening\n\nThe variables:\n$variables\n\n"
_POINTS = (
    " Share 100 points among these, by how probable each is:\n$options\n\n"
    "Before you answer, consider whether the effect could run the other way, whether a common cause or a variable in "
    "between would explain the link, which of the two comes first in time, and whether more of one always means "
    "more, or always less, of the other.\n$reply"
)
# Replies are cached under their prompts, so changing one of these makes users pay again.
WORDINGS = {
    "pairwise": Wording(
        "$about\n\nDoes one of these two directly cause the other? The possible answers:\n$options\n\n$reply",
        _OF_A_PAIR,
        _OF_A_PAIR,
    ),
    "roots": Wording(_STUDY + "Which variables are caused by none of the others?\n\n$reply"),
    "effects": Wording(
        _STUDY + "${edges}Which variables does $cause directly cause?$limits\n\n$reply",
        ("cause", "edges", "limits"),
        ("cause",),
    ),
    "triplet": Wording(
        "$about\n\nWhich of these directly cause which others of them?\n\n$reply", _OF_A_PAIR[:2], _OF_A_PAIR[:2]
    ),
    "assess": Wording(
        "$about\n\n${passages}Our draft has no edge between these two." + _POINTS,
        (*_OF_A_PAIR, "passages"),
        ("options",),
    ),
    "adjust": Wording(
        "$about\n\n${passages}Our draft has an edge from $first to $second." + _POINTS,
        (*_OF_A_PAIR, "passages"),
        ("options",),
    ),
    "draft": Wording(
        _DRAFT + "Our draft is still empty. Add an edge for each direct cause.$limits\n$reply", ("limits",)
    ),
    "revise": Wording(
        _DRAFT + "This is revision $number. Our draft has these edges:\n$edges\n\n${note}Which edges should be added, "
        "removed or reversed? If the draft is right, change nothing.$limits\n$reply",
        ("number", "edges", "note", "limits"),
        ("edges",),
    ),
    "memory": Wording(
        _DRAFT + "We have just revised our draft. It now has these edges:\n$edges\n\nEdges that went:\n$removed\n\n"
        "Edges that came:\n$added\n\n$verdict\nWrite a note for whoever revises it next. From what is known of the "
        "subject, say why these changes may have had this outcome, and which edges to try adding, removing or "
        "reversing next.$limits $reply",
        ("edges", "removed", "added", "verdict", "limits"),
    ),
}
OF_STRATEGY = {
    "pairwise": ("pairwise",),
    "bfs": ("roots", "effects"),
    "triplet": ("triplet",),
    "probabilities": ("assess", "adjust"),
}
OF_AGENT = ("draft", "revise", "memory")


def filled(name: str, own: Mapping[str, str] | None, fields: Mapping[str, object]) -> str:
    """The prompt of that name, in the user's `own` words if they have some. Values are never read as templates."""
    if not own or name not in own:
        return Template(WORDINGS[name].text).substitute(fields)
    template = Template(own[name])
    lacking = (str(fields.get(field, "")).strip() for field in _ALWAYS if field not in template.get_identifiers())
    return "\n\n".join(filter(None, [template.substitute(fields), *lacking]))


def templates_in(
    prompt: str | os.PathLike[str] | None, used: Iterable[str], find: Callable[[str], Path] = Path
) -> dict[str, str]:
    """The templates in a file that differ from the defaults.

    Args:
        prompt: YAML that maps names to templates, or plain text where only one is `used`. None or `default` has none.
        used: The names of the prompts that will be sent.
        find: Gives the file that is meant.

    Raises:
        InputError: For an unknown name or field, or a file that has none of those `used`.
    """
    if prompt is None or str(prompt) == DEFAULT or not (used := list(used)):
        return {}
    path = find(str(prompt)).expanduser()
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        given = read_yaml(path)
    elif len(used) == 1:
        given = {used[0]: read_text(path)}
    else:
        raise InputError(f"{path} is one text, but the prompts are {quoted(used)}. Name them in a YAML file.")
    if not isinstance(given, Mapping) or not all(isinstance(text, str) and text.strip() for text in given.values()):
        raise InputError(f"{path} must give a text for each prompt that it replaces. See `causal-sweeps prompts`.")
    for name, text in given.items():
        _check(name, Template(text), locate(given, name) or f"{path}: ")
    if given.keys().isdisjoint(used):
        raise InputError(f"{path} has none of the prompts that are sent here: {quoted(used)}.")
    return {name: text.strip() for name, text in given.items() if name in used and text.strip() != WORDINGS[name].text}


def templates_yaml(names: Iterable[str]) -> str:
    """The defaults, as a file to edit."""
    parts = []
    for name in names:
        fields = " ".join(f"${field}" for field in (*WORDINGS[name].fields, *_OF_THE_STUDY))
        parts.append(f"# Fields: {fields}\n{name}: {yaml.safe_dump(WORDINGS[name].text, default_style='|')}")
    return "\n".join(parts)


def _check(name: str, template: Template, place: str) -> None:
    if name not in WORDINGS:
        raise InputError(f"{place}unknown prompt {name!r}. {suggestion(str(name), WORDINGS)}")
    if not template.is_valid():
        raise InputError(f"{place}a `$` in {name!r} starts no field. Write `$$` for the sign itself.")
    wording, fields = WORDINGS[name], template.get_identifiers()
    for field in (field for field in fields if field not in (*wording.fields, *_OF_THE_STUDY)):
        hint = suggestion(field, (*wording.fields, *_OF_THE_STUDY))
        raise InputError(f"{place}the prompt {name!r} has no field ${field}. {hint}")
    if wording.telling and set(fields).isdisjoint(wording.telling):
        wanted = " or ".join(f"${field}" for field in wording.telling)
        raise InputError(f"{place}the prompt {name!r} must say what is asked about: use {wanted}.")
