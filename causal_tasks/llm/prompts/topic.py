"""What an LLM is told about the variables, and under which names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import permutations, product

from pydantic import Field

from causal_tasks.data.loading.variables import Variables
from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.graph import Pair
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.llm.prompts.answers import written
from causal_tasks.llm.prompts.spelling import Speller
from causal_tasks.llm.prompts.templates import filled
from causal_tasks.llm.settings import Model
from causal_tasks.names import NameMatcher, folded
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import shuffled

# No vowels, so that no code is a word.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


class Topic(Parameters):
    """`variables` maps each name to its description, which may be empty. A series' graph may have feedback.

    `templates` replace the default prompts of those names.
    """

    variables: dict[str, str]
    domain: str = ""
    # The default stays out of dumps, and so out of the keys of stored priors.
    is_series: bool = Field(default=False, exclude_if=lambda is_series: not is_series)
    templates: dict[str, str] | None = Field(default=None, exclude_if=lambda templates: not templates)

    def worded(self, templates: Mapping[str, str], used: Collection[str]) -> "Topic":
        """With those of the templates that are `used`, so that no other is part of a key."""
        return self.model_copy(update={"templates": {k: v for k, v in templates.items() if k in used} or None})


class Consultation(Parameters):
    """Whom a method asks as it runs, and about what."""

    model: Model
    topic: Topic


def topic_of(
    names: Sequence[str],
    variables: Variables,
    reference: ReferenceGraph | None = None,
    excluded: Collection[str] = (),
    is_series: bool = False,
) -> Topic:
    """The user's own words come first, then the graph's."""
    if len(set(names)) < max(len(names), 2):
        raise InputError(f"An LLM is asked about two or more distinct names, got {quoted(names) or 'none'}.")
    matcher, described, left_out = NameMatcher(names), dict.fromkeys(names, ""), {folded(name) for name in excluded}
    for name, text in (reference.descriptions if reference else {}).items():
        if found := matcher.find(name):
            described[found] = text
    for name, text in variables.descriptions.items():
        if folded(name) not in left_out:
            described[matcher.require(name, "`descriptions`", "the data")] = text
    domain = variables.domain or (reference.domain if reference else "")
    return Topic(variables=described, domain=domain, is_series=is_series)


def code_names(names: Iterable[str], seed: int) -> dict[str, str]:
    """Meaningless names. Unlike V1, V2, ... they suggest no order, and none can be guessed from the others."""
    codes = shuffled(map("".join, product(_LETTERS, repeat=3)), seed, "code names")
    return dict(zip(shuffled(names, seed, "names to code"), codes, strict=False))


class Briefing:
    """A topic as one repeat shows it. `names` are those the model sees, in an order that follows the repeat.

    `settled` edges are known to be present or absent.
    """

    def __init__(self, topic: Topic, repeat: int, anonymise: bool, settled: Collection[Pair] = ()) -> None:
        self.repeat, self.is_series, self._settled = repeat, topic.is_series, set(settled)
        shown = code_names(topic.variables, repeat) if anonymise else {name: name for name in topic.variables}
        self.true_names = {shown[name]: name for name in shuffled(topic.variables, repeat, "prompt order")}
        self.names = list(self.true_names)
        self._descriptions = {name: topic.variables[true] for name, true in self.true_names.items()}
        self._domain = topic.domain
        self._speller = Speller(self.names, self._descriptions)
        self._templates = topic.templates
        self._of_the_study = {
            "opening": self._opening(),
            "domain": written(topic.domain),
            "names": written(self.names),
            "variables": self._listed(self.names),
        }

    def prompt(self, name: str, these: Sequence[str] = (), **fields: object) -> str:
        """From the template of that name. A question about `these` names the rest too: they decide what is direct."""
        study, listed = self._of_the_study, self._listed(these)
        about = f"{study['opening']}\n\nThe study's variables: {study['names']}\n\nThis question is about:\n{listed}"
        ends = dict(zip(("first", "second"), map(written, these), strict=False))
        return filled(name, self._templates, {**study, "these": listed, "about": about, **ends, **fields})

    def _opening(self) -> str:
        subject = f" Its subject: {written(self._domain)}." if self._domain else ""
        return (
            f"We are drawing the causal graph of a study.{subject}\n"
            "One variable directly causes another if intervening on the first would change the second "
            "while all other variables of the study are held fixed."
        ) + self.is_series * (
            " The variables are recorded over time: an effect may come at once or some steps later, "
            "so there can be feedback, and two variables can cause each other."
        )

    def is_open(self, cause: str, effect: str) -> bool:
        """Whether that edge, by the names shown, is still in question."""
        return (self.true_names[cause], self.true_names[effect]) not in self._settled

    def is_worth_asking(self, names: Iterable[str]) -> bool:
        """Whether any edge among these is in question."""
        return any(self.is_open(*pair) for pair in permutations(names, 2))

    def _listed(self, names: Sequence[str]) -> str:
        glosses = {name: " ".join(self._descriptions[name].split()) for name in names}
        return "\n".join(f"- {written(name)}" + (f": {gloss}" if gloss else "") for name, gloss in glosses.items())

    def find(self, text: str) -> str | None:
        return self._speller.near(text)
