"""This module holds the template of each prompt, and reads the files in which users replace them."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import yaml

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.text import read_text
from causal_tasks.io.yaml_files import locate, read_yaml

# A user writes this in place of a file to get the default templates.
_DEFAULT = "default"
# Any template may use these fields.
_STUDY_FIELDS = ("opening", "domain", "names", "variables", "reply")
# Without these a reply could not be read, or would not fit its question, so they are added where they are left out.
_APPENDED_FIELDS = ("limits", "reply")
_SUBSET_FIELDS = ("about", "these")
_PAIR_FIELDS = (*_SUBSET_FIELDS, "options", "first", "second")


class PromptTemplate(NamedTuple):
    """A `PromptTemplate` holds the default text of a prompt, and the rules for a text that replaces it.

    Attributes:
        text: The default text, in the syntax of `string.Template`.
        fields: The fields that this prompt has beyond those of every prompt.
        identifying_fields: The fields that say what is asked about. A text must use one of them, or all of its
            questions would be the same.
    """

    text: str
    fields: tuple[str, ...] = ()
    identifying_fields: tuple[str, ...] = ()


_STUDY_PREAMBLE = "$opening\n\nThe study's variables:\n$variables\n\n"
_AGENT_PREAMBLE = "$opening\n\nThe variables:\n$variables\n\n"
_SHARE_POINTS = (
    " Share 100 points among these, by how probable each is:\n$options\n\n"
    "Before you answer, consider whether the effect could run the other way, whether a common cause or a variable in "
    "between would explain the link, which of the two comes first in time, and whether more of one always means "
    "more, or always less, of the other.\n$reply"
)
# Replies are cached under their prompts, so changing one of these makes users pay again.
DEFAULT_TEMPLATES = {
    "pairwise": PromptTemplate(
        "$about\n\nDoes one of these two directly cause the other? The possible answers:\n$options\n\n$reply",
        fields=_PAIR_FIELDS,
        identifying_fields=_PAIR_FIELDS,
    ),
    "logprobs": PromptTemplate(
        "$about\n\nWhich of these is true?\n$options\n\n$reply", fields=_PAIR_FIELDS, identifying_fields=("options",)
    ),
    "roots": PromptTemplate(_STUDY_PREAMBLE + "Which variables are caused by none of the others?\n\n$reply"),
    "effects": PromptTemplate(
        _STUDY_PREAMBLE + "${edges}Which variables does $cause directly cause?$limits\n\n$reply",
        fields=("cause", "edges", "limits"),
        identifying_fields=("cause",),
    ),
    "triplet": PromptTemplate(
        "$about\n\nWhich of these directly cause which others of them?\n\n$reply",
        fields=_SUBSET_FIELDS,
        identifying_fields=_SUBSET_FIELDS,
    ),
    "assess": PromptTemplate(
        "$about\n\n${passages}Our draft has no edge between these two." + _SHARE_POINTS,
        fields=(*_PAIR_FIELDS, "passages"),
        identifying_fields=("options",),
    ),
    "adjust": PromptTemplate(
        "$about\n\n${passages}Our draft has an edge from $first to $second." + _SHARE_POINTS,
        fields=(*_PAIR_FIELDS, "passages"),
        identifying_fields=("options",),
    ),
    "draft": PromptTemplate(
        _AGENT_PREAMBLE + "Our draft is still empty. Add an edge for each direct cause.$limits\n$reply",
        fields=("limits",),
    ),
    "revise": PromptTemplate(
        _AGENT_PREAMBLE + "This is revision $number. Our draft has these edges:\n$edges\n\n"
        "${note}Which edges should be added, removed or reversed? "
        "If the draft is right, change nothing.$limits\n$reply",
        fields=("number", "edges", "note", "limits"),
        identifying_fields=("edges",),
    ),
    "memory": PromptTemplate(
        _AGENT_PREAMBLE + "We have just revised our draft. It now has these edges:\n$edges\n\n"
        "Edges that went:\n$removed\n\n"
        "Edges that came:\n$added\n\n$verdict\nWrite a note for whoever revises it next. From what is known of the "
        "subject, say why these changes may have had this outcome, and which edges to try adding, removing or "
        "reversing next.$limits $reply",
        fields=("edges", "removed", "added", "verdict", "limits"),
    ),
    "finding": PromptTemplate(
        "$about\n\nWe tested our draft against data. $finding\n"
        "Such a result can be chance, or come from a mistake elsewhere in the draft. We weigh the data ourselves, so "
        "answer from what is known of the subject.\n\n"
        "Does one of these two directly cause the other? The possible answers:\n$options\n\n$reply",
        fields=(*_PAIR_FIELDS, "finding"),
        identifying_fields=_PAIR_FIELDS,
    ),
}
# These name the prompts that each elicitation strategy sends, and those that the causal modelling agent sends.
STRATEGY_PROMPTS = {
    "pairwise": ("pairwise",),
    "logprobs": ("logprobs",),
    "bfs": ("roots", "effects"),
    "triplet": ("triplet",),
    "probabilities": ("assess", "adjust"),
}
AGENT_PROMPTS = ("draft", "revise", "memory")
AGENT_QUESTION_PROMPTS = ("finding", "pairwise")


def fill_template(name: str, user_templates: Mapping[str, str] | None, values: Mapping[str, object]) -> str:
    """Return the prompt of that name, from the user's template if there is one. Values are never read as templates."""
    if not user_templates or name not in user_templates:
        return Template(DEFAULT_TEMPLATES[name].text).substitute(values)
    template = Template(user_templates[name])
    paragraphs = [template.substitute(values)]
    for field in _APPENDED_FIELDS:
        if field not in template.get_identifiers():
            paragraphs.append(str(values.get(field, "")).strip())
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def read_templates(
    prompt: str | os.PathLike[str] | None, used: Iterable[str], find: Callable[[str], Path] = Path
) -> dict[str, str]:
    """Return the templates in a user's file that will be used and that differ from the defaults.

    Args:
        prompt: A YAML file that maps names to templates, or a plain text file if only one prompt is used. With None
            or `default`, no file is read.
        used: The names of the prompts that will be sent.
        find: A function that gives the path of the file that `prompt` means.

    Raises:
        InputError: For an unknown name or field, or a file that has none of the prompts that are used.
    """
    if prompt is None or str(prompt) == _DEFAULT:
        return {}
    used = list(used)
    if not used:
        return {}
    path = find(str(prompt)).expanduser()
    texts = _read_template_file(path, used)
    for name, text in texts.items():
        _check_template(name, Template(text), location=locate(texts, name) or f"{path}: ")
    if texts.keys().isdisjoint(used):
        used_names = quote_names(used)
        raise InputError(f"{path} has none of the prompts that are sent here: {used_names}.")
    used_texts = {name: text.strip() for name, text in texts.items() if name in used}
    return {name: text for name, text in used_texts.items() if text != DEFAULT_TEMPLATES[name].text}


def format_default_templates(names: Iterable[str]) -> str:
    """Return the default templates of those names as a YAML file for a user to edit."""
    sections = []
    for name in names:
        default = DEFAULT_TEMPLATES[name]
        fields = " ".join(f"${field}" for field in (*default.fields, *_STUDY_FIELDS))
        block = yaml.safe_dump(default.text, default_style="|")
        sections.append(f"# Fields: {fields}\n{name}: {block}")
    return "\n".join(sections)


def _read_template_file(path: Path, used: list[str]) -> Mapping[str, str]:
    texts: Any
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        texts = read_yaml(path)
    elif len(used) == 1:
        texts = {used[0]: read_text(path)}
    else:
        used_names = quote_names(used)
        raise InputError(f"{path} is one text, but the prompts are {used_names}. Name them in a YAML file.")
    if not isinstance(texts, Mapping) or not all(isinstance(text, str) and text.strip() for text in texts.values()):
        raise InputError(f"{path} must give a text for each prompt that it replaces. See `causal-sweeps prompts`.")
    return texts


def _check_template(name: str, template: Template, location: str) -> None:
    """Raise an `InputError` that starts with `location` if a user's template cannot replace the prompt `name`."""
    if name not in DEFAULT_TEMPLATES:
        hint = suggest_name(str(name), DEFAULT_TEMPLATES)
        raise InputError(f"{location}unknown prompt {name!r}. {hint}")
    if not template.is_valid():
        raise InputError(f"{location}a `$` in {name!r} starts no field. Write `$$` for the sign itself.")
    default = DEFAULT_TEMPLATES[name]
    allowed_fields = (*default.fields, *_STUDY_FIELDS)
    used_fields = template.get_identifiers()
    for field in used_fields:
        if field not in allowed_fields:
            hint = suggest_name(field, allowed_fields)
            raise InputError(f"{location}the prompt {name!r} has no field ${field}. {hint}")
    if default.identifying_fields and set(used_fields).isdisjoint(default.identifying_fields):
        wanted = " or ".join(f"${field}" for field in default.identifying_fields)
        raise InputError(f"{location}the prompt {name!r} must say what is asked about: use {wanted}.")
