"""`check` and `effect`: from a table and a graph to an answer, without Ray."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from causal_tasks.data.given import GivenTable
from causal_tasks.data.table_files import read_frame
from causal_tasks.data.tables import TableOptions
from causal_tasks.data.variables import Variables, read_variables
from causal_tasks.discovery.registry import find_method
from causal_tasks.effects.checking import Check, CheckSettings, check_table
from causal_tasks.effects.estimation import Effect, EffectSettings, effect_in_table
from causal_tasks.parameters import validate
from sweeps.cli.options import advising_options, with_options
from sweeps.cli.output import write, write_json
from sweeps.cli.settings import settings_of


@advising_options()
def check(arguments: Namespace) -> int:
    settings = validate(CheckSettings, settings_of(arguments.set), "--set")
    return _show(check_table(_table(arguments), arguments.graph, settings, arguments.seed), arguments.format)


@advising_options()
def effect(arguments: Namespace) -> int:
    given = {"estimator": arguments.estimator, **settings_of(arguments.set)}
    own = {key: given.pop(key) for key in EffectSettings.model_fields if key in given}
    if arguments.method:
        find_method(arguments.method, str(Path.cwd()))
    sources = arguments.graph, arguments.method, arguments.prior or None
    settings = validate(EffectSettings, own, "--set")
    found = effect_in_table(_table(arguments), arguments.of, arguments.on, *sources, settings, given, arguments.seed)
    return _show(found, arguments.format)


def _table(arguments: Namespace) -> GivenTable:
    options = TableOptions(**{name: getattr(arguments, name) for name in TableOptions.model_fields})
    variables = read_variables(arguments.variables) if arguments.variables else Variables()
    as_text = [*options.not_variables(), *(name for name, kind in variables.types.items() if kind == "categorical")]
    return GivenTable(read_frame(arguments.table, as_text, options.decimal, options.sheet), options, variables)


def _show(found: Check | Effect, form: str) -> int:
    if form == "text":
        write(f"{with_options(str(found))}\n")
    else:
        write_json(
            {
                name: each.to_dict("records") if isinstance(each, pd.DataFrame) else each
                for name, each in vars(found).items()
            }
        )
    return 0
