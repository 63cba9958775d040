"""`check` and `effect`: from a table and a graph to an answer, without Ray."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from causal_tasks.effects.checks.checking import Check, CheckSettings, check_table
from causal_tasks.effects.estimation import effect_in_table
from causal_tasks.effects.result import Effect
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import validate
from sweeps.cli.options import advising_options, with_options
from sweeps.cli.printing.output import write, write_json
from sweeps.cli.settings import settings_of
from sweeps.cli.table_arguments import read_given_table


@advising_options()
def check(arguments: Namespace) -> int:
    settings = validate(CheckSettings, settings_of(arguments.set), "--set")
    return _show(check_table(read_given_table(arguments), arguments.graph, settings, arguments.seed), arguments.format)


@advising_options()
def effect(arguments: Namespace) -> int:
    flags = {key: getattr(arguments, key) for key in ("estimator", "reference", "scale", "where", "by", "cluster")}
    given = {key: value for key, value in flags.items() if value is not None} | settings_of(arguments.set)
    own = {key: given.pop(key) for key in EffectSettings.model_fields if key in given}
    if arguments.method:
        find_method(arguments.method, str(Path.cwd()))
    sources = arguments.graph, arguments.method, arguments.prior or None
    settings = validate(EffectSettings, own, "--set")
    table = read_given_table(arguments, [settings.cluster] if settings.cluster else [])
    found = effect_in_table(table, arguments.of, arguments.on, *sources, settings, given, arguments.seed)
    return _show(found, arguments.format)


def _show(found: Check | Effect, form: str) -> int:
    if form == "text":
        write(f"{with_options(str(found))}\n")
    else:
        write_json(
            {
                name: each.astype(object).where(each.notna(), None).to_dict("records")
                if isinstance(each, pd.DataFrame)
                else each
                for name, each in vars(found).items()
            }
        )
    return 0
