"""This module converts the replies that Kiciman et al. (2023) published for the Arctic graph to recorded answers."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# These are each run's name and model, in the order of the entry's files.
_RUNS = {"gpt-4_pairwise_1": "gpt-4", "gpt-4_pairwise_2": "gpt-4", "gpt-3.5-turbo_pairwise": "gpt-3.5-turbo-0301"}
# The source numbers the variables in this order. Its list swaps the labels of the two winds, so this one follows the
# wording that the model saw.
_VARIABLES = ("HFLX", "SW", "LW", "SLP", "Precip", "RH", "v10m", "u10m", "sea_ice", "CC", "CW", "GH")
_CHOICES = {"A": "a->b", "B": "b->a", "C": "both", "D": "none"}


def convert_arctic_answers(paths: Sequence[Path]) -> str:
    """Return the JSON of a `recorded` prior, with one run for each of the three files of replies."""
    runs = []
    for (name, model), path in zip(_RUNS.items(), paths, strict=True):
        answers = [_parse_reply(json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines()]
        runs.append({"id": name, "model": model, "kind": "choice", "answers": answers})
    return json.dumps({"runs": runs})


def _parse_reply(record: dict[str, Any]) -> dict[str, str]:
    _, first, second = record["pair_id"].split("_")
    reply = record["result"]["choices"][0]["message"]["content"]
    choice = re.search("<Answer>([A-D])</Answer>", reply)
    answer = _CHOICES[choice[1]] if choice else "unparsed"
    return {"a": _VARIABLES[int(first)], "b": _VARIABLES[int(second)], "answer": answer}
