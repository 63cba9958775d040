"""This module adds to a parser the arguments that several commands share."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

GRAPH_FORMATS = ("csv", "matrix", "json", "graphml", "dot", "tetrad", "bif", "gml", "dagitty")
GRAPH_HELP = "Give a graph file, or a name from `list graphs`."
_MISSING_POLICIES = {
    "error": "`error` refuses the table",
    "drop": "`drop` leaves out incomplete rows",
    "impute": "`impute` fills the gaps",
    "testwise": "`testwise` gives each test the rows that are complete for it",
}


def add_workspace(parser: ArgumentParser) -> None:
    """Add `--workspace`, for a folder on this machine."""
    parser.add_argument(
        "--workspace",
        metavar="DIR",
        help="Use this folder of stored results and LLM replies. The default is $CAUSAL_SWEEPS_WORKSPACE, or else "
        "./.causal-sweeps.",
    )


def add_sweep_name(parser: ArgumentParser) -> None:
    """Add the positional NAME of a sweep."""
    parser.add_argument("name", metavar="NAME", help="Give the sweep's name.")


def add_trial(parser: ArgumentParser) -> None:
    """Add the positional TRIAL."""
    parser.add_argument("trial", metavar="TRIAL", help="Give the trial's key, or its first characters.")


def add_seed(parser: ArgumentParser, purpose: str = "the random draws") -> None:
    """Add `--seed`, whose help says that it seeds `purpose`."""
    parser.add_argument("--seed", type=int, default=0, metavar="N", help=f"Seed {purpose}. The default is 0.")


def add_settings(parser: ArgumentParser, explanation: str) -> None:
    """Add `--set`, whose help opens with `explanation`."""
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help=f"{explanation} Repeat it to set several."
    )


def add_llm(parser: ArgumentParser, explanation: str) -> None:
    """Add `--llm`, whose help opens with `explanation`."""
    parser.add_argument(
        "--llm",
        action="append",
        default=[],
        metavar="MODEL|FILE",
        help=f"{explanation} Give a LiteLLM model's name, or a YAML file of settings.",
    )


def add_offline(parser: ArgumentParser) -> None:
    """Add `--offline`."""
    parser.add_argument("--offline", action="store_true", help="Use only cached LLM replies, and call no LLM.")


def add_spec(parser: ArgumentParser) -> None:
    """Add the positional SPEC, and the options that `load_spec_argument` applies to it."""
    parser.add_argument("spec", metavar="SPEC", help="Give a spec file, or a name from `list presets`.")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help="Change a value of the spec, as in seeds=3 or methods.pc.alpha=0.01. You can repeat this option.",
    )
    parser.add_argument("--data", metavar="DIR", help="Look for the spec's files in this folder too.")
    add_llm(parser, "Use this LLM in place of the spec's LLMs.")


def add_ray_address(parser: ArgumentParser) -> None:
    """Add `--address`, for a Ray cluster that this process joins."""
    parser.add_argument(
        "--address",
        help="Join the Ray cluster at this address, such as `auto` or HOST:6379. By default, a private one is started.",
    )


def add_cpu_limit(parser: ArgumentParser) -> None:
    """Add `--cpus`, for a sweep."""
    parser.add_argument("--cpus", type=int, metavar="N", help="Use at most N CPUs. By default, all are used.")


def add_tracking(parser: ArgumentParser) -> None:
    """Add `--tracking`."""
    parser.add_argument(
        "--tracking",
        choices=["trials", "summaries"],
        help="Make an MLflow run for each trial, or only a summary run for each configuration. By default, the spec "
        "decides.",
    )


def add_retry(parser: ArgumentParser) -> None:
    """Add `--retry-failed`."""
    parser.add_argument("--retry-failed", action="store_true", help="Run failed and timed-out trials again.")


def add_table(parser: ArgumentParser) -> None:
    """Add the positional TABLE."""
    parser.add_argument(
        "table",
        metavar="TABLE",
        type=Path,
        help="Give a CSV, TSV, xlsx or Parquet file, or a table's name from `list datasets`.",
    )


def add_file_format(parser: ArgumentParser) -> None:
    """Add the options that say how to read the table's file."""
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="Read MARK ('.' or ',') as the decimal mark, where the table is ambiguous.",
    )
    parser.add_argument("--sheet", help="Read this sheet of an xlsx workbook.")
    add_encoding(parser)


def add_encoding(parser: ArgumentParser) -> None:
    """Add `--encoding`."""
    parser.add_argument(
        "--encoding", help="Read files that are not Unicode in this encoding, such as windows-1250 or mac-roman."
    )


def add_columns(parser: ArgumentParser, contents: str) -> None:
    """Add `--exclude` and `--variables`, whose help says that the command reads `contents` from the file."""
    parser.add_argument("--variables", metavar="FILE", type=Path, help=f"Read {contents} from this YAML file.")
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="COLUMN",
        help="Leave this column out. Repeat it to leave out several.",
    )


def add_images(parser: ArgumentParser) -> None:
    """Add `--images`, for images that go with the table."""
    parser.add_argument(
        "--images",
        action="append",
        default=[],
        metavar="NODE=PATH",
        help="Read the images of NODE from a .npy or .npz file, or from a folder of the pictures that the column NODE "
        "names.",
    )


def add_missing(parser: ArgumentParser, policies: Sequence[str] = tuple(_MISSING_POLICIES), **reworded: str) -> None:
    """Add `--missing`, with these policies as its choices. The first is the default, and keywords reword the help."""
    meanings = "; ".join((_MISSING_POLICIES | reworded)[policy] for policy in policies)
    parser.add_argument(
        "--missing",
        choices=policies,
        default=policies[0],
        help=f"Choose how to treat missing values: {meanings}. The default is `{policies[0]}`.",
    )


def add_design(parser: ArgumentParser) -> None:
    """Add the options that name the columns of the study's design."""
    parser.add_argument(
        "--time",
        metavar="COLUMN",
        help="Treat the table as a time series, ordered by this column. Give `rows` to keep the table's own order.",
    )
    parser.add_argument("--group", metavar="COLUMN", help="Separate series, sites or batches by this column.")
    parser.add_argument(
        "--intervened",
        metavar="COLUMN",
        help="Read from this column which variable an experiment set in each row. Several are written as a+b.",
    )


def add_tiers(parser: ArgumentParser) -> None:
    """Add `--tier`."""
    parser.add_argument(
        "--tier",
        action="append",
        default=[],
        metavar="A,B",
        help="List columns that no column of a later tier can cause. Repeat it for each tier, earliest first, as in "
        "--tier age,sex --tier '*', where * stands for all the others.",
    )


def add_answer_format(parser: ArgumentParser) -> None:
    """Add `--format`, for an answer that is printed as text or as JSON."""
    parser.add_argument(
        "--format", choices=["text", "json"], default="text", help="Print the answer as text (the default) or as JSON."
    )
