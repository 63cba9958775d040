"""This module builds the descriptions and saved views of the experiments of LLMs' priors and of a search."""

from collections import Counter
from collections.abc import Mapping, Sequence

from dashboards.mlflow.runs import Run
from dashboards.mlflow.store import RANKING_VIEW
from dashboards.mlflow.ui.pages import TUNING_PART, PageLocation, escape_markdown
from dashboards.mlflow.ui.views import build_ranking_tag, build_table_view, build_view_tag, filter_view
from dashboards.mlflow.writers.rows import DESCRIPTION_TAG
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.tuning.folds import NOT_INDEPENDENT

_STUDIES_VIEW = "studies"
_PRIOR_METRICS = ("llm_calls", "llm_usd")
_PRIOR_COLUMNS = ("dataset", "prior", "prior.strategy", "llm.model")


def build_prior_tags(place: PageLocation) -> dict[str, str]:
    """Return the tags of the experiment of LLMs' priors: a description, and a view of what each took."""
    description = (
        "Each run is a prior that an LLM was asked for, with the most calls first. "
        "Open one to read its prompts and replies."
    )
    view = build_table_view(_PRIOR_METRICS, [], _PRIOR_COLUMNS, ranked_by=_PRIOR_METRICS[0], is_ascending=False)
    return {DESCRIPTION_TAG: description, **build_view_tag(RANKING_VIEW, view, "Costs")}


def build_tuning_tags(
    name: str, runs: Sequence[Run], objectives: Mapping[str, int], place: PageLocation
) -> dict[str, str]:
    """Return the tuning experiment's tags: a description, and a ranking of the Optuna trials by the first objective.

    Args:
        name: The name of the search.
        runs: The runs of its Optuna trials, and of its studies once they have ended.
        objectives: 1 for each objective to maximise, and -1 for each to minimise.
        place: Where the experiment is.
    """
    trials = [run for run in runs if "state" in run.tags]
    states = Counter(run.tags["state"] for run in trials)
    objective, sign = next(iter(objectives.items()))
    metrics = list(objectives)
    parameters = _list_varied_parameters(trials)
    tag_columns = ["state", "error"] if states["fail"] else ["state"]
    ranking = build_table_view(metrics, tag_columns, parameters, ranked_by=metrics[0], is_ascending=sign < 0)
    tags = build_ranking_tag(ranking)

    sentences = ["The search has not ended, so reload this page for its result."]
    if len(trials) < len(runs):
        sentences = [
            f"The search has {states['complete']:,} complete, {states['pruned']:,} pruned and {states['fail']:,} "
            "failed Optuna trials.",
            _describe_best_trial(trials, objective, sign),
            f"[Each study's own run]({place.format_view_url(TUNING_PART, _STUDIES_VIEW)}) has its history, "
            "the importances and the tuned spec.",
        ]
        best_metrics = [f"best_{metric}" for metric in metrics]
        studies = build_table_view(best_metrics, [], parameters, ranked_by=best_metrics[0], is_ascending=sign < 0)
        tags |= build_view_tag(_STUDIES_VIEW, filter_view(studies, "metrics.trials_complete >= 0"), "Studies")
    advice = f"so rely on the final test, in the experiment {escape_markdown(name)}/held-out/summary"
    if any(run.tags.get("test") == NOT_INDEPENDENT for run in runs):
        advice = "and so are the final scores, because this search has no independent test"
    caveat = (
        "Only complete trials are ranked, because a pruned one ran on fewer seeds. The best of many values is "
        f"optimistic, {advice}."
    )
    return {DESCRIPTION_TAG: f"{' '.join(filter(None, sentences))}\n\n{caveat}", **tags}


def build_search_trial_tags(objectives: Mapping[str, int], place: PageLocation) -> dict[str, str]:
    """Return the tags of the experiment that has a run for each seed of each setting that a search tried."""
    description = (
        "Each run is one seed, on one data set, of a setting that the search tried. "
        f"[The Optuna trials]({place.format_view_url(TUNING_PART, RANKING_VIEW)}) have the settings' means."
    )
    metrics = list(objectives)
    is_minimised = next(iter(objectives.values())) < 0
    columns = ["tune.trial", "seed", "dataset"]
    view = build_table_view(metrics, ["status"], columns, ranked_by=metrics[0], is_ascending=is_minimised)
    return {DESCRIPTION_TAG: description, **build_ranking_tag(view)}


def _describe_best_trial(trials: Sequence[Run], objective: str, sign: int) -> str:
    values = {run.name: value for run in trials for metric, value, _ in run.metrics if metric == objective}
    if not values:
        return ""
    best = max(values, key=lambda name: sign * values[name])
    extreme = "highest" if sign > 0 else "lowest"
    sentence = f"The trial '{best}' has the {extreme} mean {format_metric_name(objective)}, {values[best]:.3g}."
    return escape_markdown(sentence)


def _list_varied_parameters(trials: Sequence[Run]) -> list[str]:
    """Return the parameters that differ between the trials, but for their numbers. With one trial, return them all."""
    names = [name for name in dict.fromkeys(name for run in trials for name in run.parameters) if name != "tune.trial"]
    varied = [name for name in names if len({repr(run.parameters.get(name)) for run in trials}) > 1]
    return varied or names
