"""This module decides what an LLM is told about the variables, and under which names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import permutations, product

from pydantic import Field

from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import Pair
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.llm.prompts.answers import format_as_json
from causal_tasks.llm.prompts.spelling import FuzzyNameMatcher
from causal_tasks.llm.prompts.templates import fill_template
from causal_tasks.llm.settings import Model
from causal_tasks.names import NameMatcher, fold_name
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import shuffle_by_seed

# There are no vowels, so that no code is a word.
_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_CODE_LENGTH = 3


class Topic(Parameters):
    """A `Topic` holds what an LLM is told about a study.

    Attributes:
        variables: The description of each variable, by name. A description may be empty.
        domain: The field that the variables come from.
        is_series: Whether the variables are time series, whose graph may have feedback.
        templates: The user's templates, which replace the default prompts of those names.
    """

    variables: dict[str, str]
    domain: str = ""
    # These defaults stay out of dumps, and so out of the keys of stored priors.
    is_series: bool = Field(default=False, exclude_if=lambda is_series: not is_series)
    templates: dict[str, str] | None = Field(default=None, exclude_if=lambda templates: not templates)

    def select_templates(self, templates: Mapping[str, str], used: Collection[str]) -> "Topic":
        """Return a copy that has only the templates named in `used`, so that no other becomes part of a key."""
        used_templates = {name: text for name, text in templates.items() if name in used}
        return self.model_copy(update={"templates": used_templates or None})


class Consultation(Parameters):
    """A `Consultation` says which model a method asks as it runs, and about what."""

    model: Model
    topic: Topic


def build_topic(
    names: Sequence[str],
    variables: Variables,
    reference: ReferenceGraph | None = None,
    excluded: Collection[str] = (),
    is_series: bool = False,
) -> Topic:
    """Return the topic for these variables. The user's domain and descriptions take precedence over the graph's.

    Args:
        names: The names of the variables.
        variables: What the user has said about the variables.
        reference: A graph that may have a domain and descriptions of its own.
        excluded: The columns that were left out of the data, whose descriptions are ignored.
        is_series: Whether the variables are time series.

    Raises:
        InputError: If there are fewer than two names, a name is repeated, or the user describes an unknown one.
    """
    if len(names) < 2 or len(set(names)) < len(names):
        received = quote_names(names) or "none"
        raise InputError(f"An LLM is asked about two or more distinct names, got {received}.")
    matcher = NameMatcher(names)
    descriptions = dict.fromkeys(names, "")
    domain = ""
    if reference:
        domain = reference.domain
        for name, text in reference.descriptions.items():
            if column := matcher.find(name):
                descriptions[column] = text
    excluded_names = {fold_name(name) for name in excluded}
    for name, text in variables.descriptions.items():
        if fold_name(name) not in excluded_names:
            descriptions[matcher.require(name, "`descriptions`", "the data")] = text
    return Topic(variables=descriptions, domain=variables.domain or domain, is_series=is_series)


def draw_code_names(names: Iterable[str], seed: int) -> dict[str, str]:
    """Return a meaningless code for each name.

    Unlike V1, V2, ... the codes suggest no order, and none can be guessed from the others.
    """
    all_codes = map("".join, product(_CODE_LETTERS, repeat=_CODE_LENGTH))
    codes = shuffle_by_seed(all_codes, seed, "code names")
    return dict(zip(shuffle_by_seed(names, seed, "names to code"), codes, strict=False))


class Briefing:
    """A `Briefing` presents a topic to the model in one repeat, and writes that repeat's prompts.

    Args:
        topic: The study.
        repeat: The number of the repeat, which seeds the order of the names and their codes.
        anonymise: Whether to show meaningless codes in place of the names.
        settled: The edges, by their true names, that are already known to be present or absent.

    Attributes:
        names: The names that the model sees, in the order in which it sees them. All methods take these names.
        true_names: The true name behind each of them.
    """

    def __init__(self, topic: Topic, repeat: int, anonymise: bool, settled: Collection[Pair] = ()) -> None:
        self.repeat = repeat
        self.is_series = topic.is_series
        shown_names = (
            draw_code_names(topic.variables, repeat) if anonymise else {name: name for name in topic.variables}
        )
        self.true_names = {shown_names[name]: name for name in shuffle_by_seed(topic.variables, repeat, "prompt order")}
        self.names = list(self.true_names)
        self._settled = set(settled)
        self._descriptions = {name: topic.variables[true_name] for name, true_name in self.true_names.items()}
        self._matcher = FuzzyNameMatcher(self.names, self._descriptions)
        self._templates = topic.templates
        self._study_fields = {
            "opening": _format_opening(topic),
            "domain": format_as_json(topic.domain),
            "names": format_as_json(self.names),
            "variables": self._format_variables(self.names),
        }

    def format_prompt(self, name: str, variables: Sequence[str] = (), **fields: object) -> str:
        """Fill in the template of that name.

        Args:
            name: The name of the template.
            variables: The variables that the question is about. The prompt names the others too, because they decide
                which effects are direct.
            **fields: The values of the template's own fields.
        """
        values: dict[str, object] = dict(self._study_fields)
        listing = self._format_variables(variables)
        values["these"] = listing
        values["about"] = (
            f"{values['opening']}\n\nThe study's variables: {values['names']}\n\nThis question is about:\n{listing}"
        )
        for field, variable in zip(("first", "second"), variables, strict=False):
            values[field] = format_as_json(variable)
        return fill_template(name, self._templates, values | fields)

    def is_undecided(self, cause: str, effect: str) -> bool:
        """Return whether an edge is still in question."""
        return (self.true_names[cause], self.true_names[effect]) not in self._settled

    def is_worth_asking(self, names: Iterable[str]) -> bool:
        """Return whether any edge among these variables is still in question."""
        return any(self.is_undecided(cause, effect) for cause, effect in permutations(names, 2))

    def find(self, text: str) -> str | None:
        """Return the variable that a text from the model means, or None if it means no single one."""
        return self._matcher.find_approximate(text)

    def _format_variables(self, names: Sequence[str]) -> str:
        """Return a bulleted list of variables with their descriptions."""
        lines = []
        for name in names:
            line = "- " + format_as_json(name)
            if description := " ".join(self._descriptions[name].split()):
                line += f": {description}"
            lines.append(line)
        return "\n".join(lines)


def _format_opening(topic: Topic) -> str:
    """Return the first paragraph of every default prompt, which defines a direct cause."""
    opening = "We are drawing the causal graph of a study."
    if topic.domain:
        domain = format_as_json(topic.domain)
        opening += f" Its subject: {domain}."
    opening += (
        "\nOne variable directly causes another if intervening on the first would change the second "
        "while all other variables of the study are held fixed."
    )
    if topic.is_series:
        opening += (
            " The variables are recorded over time: an effect may come at once or some steps later, "
            "so there can be feedback, and two variables can cause each other."
        )
    return opening
