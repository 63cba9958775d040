"""This module loads the spec that a command names."""

from argparse import Namespace

from sweeps.spec.document import Spec, load_spec
from sweeps.spec.llms import read_llm_arguments


def load_spec_argument(arguments: Namespace) -> Spec:
    """Load SPEC, and apply `--set`, `--data`, `--llm` and, if the command has it, `--tracking`."""
    spec = load_spec(arguments.spec, arguments.data, read_llm_arguments(arguments.llm), arguments.overrides)
    return spec.with_settings(tracking=getattr(arguments, "tracking", None))
