"""This module prints the forecast of a sweep."""

import math
from collections.abc import Callable

from sweeps.cli.printing.output import write, write_table
from sweeps.execution.forecast.amounts import CONFIDENCE, Amount
from sweeps.execution.forecast.summary import DearConfiguration, Forecast
from sweeps.execution.llm_usage import format_dollars

_SECONDS_PER_MINUTE = 60
_SECONDS_PER_HOUR = 3600
# A unit is used up to this many of the next larger one.
_LARGER_UNIT_FROM = 1.5
_MB_PER_GB = 1024


def write_forecast(forecast: Forecast) -> None:
    """Write each figure with its range, the dearest configurations, and what the forecast leaves out."""
    amounts = forecast.amounts
    cores = "1 core" if forecast.cpus == 1 else f"{forecast.cpus:,} cores"
    rows = [
        _make_row("CPU time, in all", amounts["cpu_seconds"], _format_duration),
        _make_row("CPU time left", amounts["cpu_seconds_left"], _format_duration),
        _make_row(f"wall time left on {cores}", amounts["wall_seconds"], _format_duration),
        _make_row("peak memory of a worker", amounts["peak_memory_gb"], _format_size),
        _make_row("disk, in all", amounts["disk_gb"], _format_size),
    ]
    if forecast.llms.unpriced:
        rows.append(["LLM cost left", format_dollars(None), ""])
    else:
        rows.append(_make_row("LLM cost left", amounts["llm_usd"], format_dollars))
    write("\n")
    write_table(["forecast", "likely", f"{CONFIDENCE:.0%} range"], rows)
    if forecast.dearest:
        write("\n")
        header = ["dearest", "dataset", "trials", "timed", "CPU time", "share"]
        write_table(header, map(_describe_configuration, forecast.dearest))
    write(f"\n{_describe_pilot(forecast)}\n")
    for note in forecast.notes:
        write(f"{note}\n")


def _make_row(name: str, amount: Amount, format_value: Callable[[float], str]) -> list[str]:
    likely, low, high = map(format_value, amount)
    return [name, likely, "" if low == high else f"{low} to {high}"]


def _describe_configuration(configuration: DearConfiguration) -> list[object]:
    words = [configuration.method]
    if configuration.prior:
        words.append(f"prior={configuration.prior}")
    words += [f"{name.removeprefix('method.')}={value}" for name, value in configuration.settings.items()]
    counts = [f"{configuration.trials:,}", f"{configuration.timed_trials:,}"]
    time = _format_duration(configuration.cpu_seconds)
    return [" ".join(words), configuration.dataset, *counts, time, f"{configuration.share:.0%}"]


def _describe_pilot(forecast: Forecast) -> str:
    if not forecast.pilot_trials:
        return "The pilot ran no trials. The forecast rests on those that the workspace already has."
    time = _format_duration(forecast.pilot_cpu_seconds)
    return f"The pilot ran {forecast.pilot_trials:,} of the trials, in {time} of CPU time. `run` reuses what it stored."


def _format_duration(seconds: float) -> str:
    if seconds < _LARGER_UNIT_FROM * _SECONDS_PER_MINUTE:
        return f"{_round(seconds)} s"
    if seconds < _LARGER_UNIT_FROM * _SECONDS_PER_HOUR:
        return f"{_round(seconds / _SECONDS_PER_MINUTE)} min"
    return f"{_round(seconds / _SECONDS_PER_HOUR)} h"


def _format_size(gigabytes: float) -> str:
    return f"{_round(gigabytes)} GB" if gigabytes >= 1 else f"{_round(gigabytes * _MB_PER_GB)} MB"


def _round(value: float) -> str:
    """Format a value with two significant digits, since a forecast has no more."""
    if value <= 0:
        return "0"
    decimals = 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"
