"""This module keeps the log-probabilities of a reply's first tokens, and reads a choice among options from them.

They are kept in the reply's text, as embeddings are, so they are cached, exported and replayed like any other reply.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

from causal_tasks.llm.prompts.reply_json import UnusableReply, remove_reasoning

# A model may write a few tokens, such as "Answer: **", before its choice.
_KEPT_POSITIONS = 8
# A position holds the choice if the options have at least this much of its probability.
_MIN_OPTIONS_SHARE = 0.5
_DECORATION = " \n\t\"'`*()[].:"


def list_alternatives(text: str, positions: Sequence[Any]) -> list[list[tuple[str, float]]]:
    """Return the likeliest tokens, with their log-probabilities, at each of the first positions of an answer.

    Args:
        text: The text of the reply.
        positions: The provider's entry for each token. Some providers include the tokens of the model's reasoning.
    """
    answer = remove_reasoning(text).strip()
    generated = "".join(position.token for position in positions)
    characters_before = max(generated.rfind(answer), 0)
    alternatives = []
    characters = 0
    for position in positions:
        characters += len(position.token)
        if characters > characters_before and position.top_logprobs:
            alternatives.append([(entry.token, entry.logprob) for entry in position.top_logprobs])
    return alternatives[:_KEPT_POSITIONS]


def encode_alternatives(text: str, alternatives: Sequence[Sequence[tuple[str, float]]]) -> str:
    """Return the text that stands for a reply together with its alternative tokens."""
    return json.dumps({"text": text, "log_probabilities": alternatives})


def read_option_shares(encoded: str, options: Sequence[str]) -> list[float]:
    """Return each option's share of the probability that the options have together, at the token that chooses one.

    Tokens that differ only in the spaces and punctuation around an option count for that option.

    Raises:
        UnusableReply: If the reply is empty, or none of its first tokens is likely to be an option.
    """
    if not encoded.startswith("{"):
        raise UnusableReply("it was empty")
    for alternatives in json.loads(encoded)["log_probabilities"]:
        probabilities = dict.fromkeys(options, 0.0)
        for token, log_probability in alternatives:
            option = token.strip(_DECORATION)
            if option in probabilities:
                probabilities[option] += math.exp(min(log_probability, 0))
        total = sum(probabilities.values())
        if total >= _MIN_OPTIONS_SHARE:
            return [probability / total for probability in probabilities.values()]
    raise UnusableReply("it did not start with one of the letters")
