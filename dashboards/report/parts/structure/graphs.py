"""This section draws the graphs that were found: against the truth, by how often each edge came, and in consensus."""

from collections.abc import Iterator, Sequence

from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.verdicts import read_evidence, summarise_verdicts
from causal_tasks.records import TrialRecord
from dashboards.blocks import Block, Fold, Link, Text
from dashboards.plots.figures import MAX_PANELS
from dashboards.plots.graph_figures import (
    MAX_FIGURE_NODES,
    count_panels_per_figure,
    draw_evidence_matrix,
    draw_frequency_matrices,
    draw_graph_figure,
    is_drawn_as_matrix,
    order_nodes,
)
from dashboards.report.parts.structure.consensus import report_consensus
from dashboards.report.parts.structure.edge_support import (
    compute_edge_frequencies,
    compute_edge_support,
    find_fixed_pairs,
)
from dashboards.report.parts.structure.edges import report_edges
from dashboards.report.wording import describe_configuration, format_number, introduce_names, keep_first, quote
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import (
    Configuration,
    Sweep,
    choose_main_metric,
    find_best,
    group_by,
    group_by_data,
    is_ranked_by,
)
from dashboards.statistics.tuning.final_test import drop_repeated_defaults

BEST_GRAPHS_HEADING = "Best graphs for the real data"
_MAX_DRAWN_CONFIGURATIONS = 9


def report_best_graphs(sweep: Sweep) -> Iterator[Block]:
    """Yield the best method's graph for each real table whose true graph is not fully known."""
    winners = _find_winners_on_real_data(sweep)
    shown = keep_first(winners, MAX_PANELS)
    for number, winner in enumerate(shown, start=1):
        yield from _draw_trial(sweep, winner, _find_median_trial(winner), f"best-graph-{number}", is_best=True)
    if len(winners) > len(shown):
        yield Text(f"Only {len(shown)} of the {len(winners)} tables are drawn. MLflow has every trial's graph.")
    if winners:
        yield Text(
            "The best score does not make a graph true, and other methods may score about as well. "
            "The section Graphs lists each edge with its evidence, and shows what the other methods found."
        )


def link_to_best_graphs(sweep: Sweep) -> Iterator[Block]:
    """Yield a link to the blocks of `report_best_graphs`, if there are any."""
    if winners := _find_winners_on_real_data(sweep):
        tables = introduce_names("real data set", (winner.data for winner in winners))
        yield Link(f"See the best {'graph' if len(winners) == 1 else 'graphs'} for {tables}.", BEST_GRAPHS_HEADING)


def _find_winners_on_real_data(sweep: Sweep) -> list[Configuration]:
    winners = []
    for data, configurations in group_by_data(member for member in sweep.competitors if member.is_real).items():
        truth = sweep.find_truth(data)
        winner = _find_winner(configurations)
        if winner and (truth is None or truth.is_partial) and len(winner.graphs[0].nodes) <= MAX_FIGURE_NODES:
            winners.append(winner)
    return winners


def _find_winner(configurations: Sequence[Configuration]) -> Configuration | None:
    """Return the best of one data set's configurations that found a graph, or None if nothing ranks them."""
    metric = choose_main_metric(configurations)
    if not is_ranked_by(configurations, metric):
        return None
    return find_best((configuration for configuration in configurations if configuration.graphs), metric)


def report_graphs(sweep: Sweep) -> Iterator[Block]:
    """Yield a fold for each data set, with the graphs that the competitors found on it."""
    competitors = drop_repeated_defaults(sweep.competitors)
    by_data = group_by_data(competitor for competitor in competitors if competitor.graphs)
    shown = keep_first(by_data, MAX_PANELS)
    # The first fold is open. It is one with real data if there are any, since there the graph is the result.
    real_first = sorted(shown, key=lambda data: not by_data[data][0].is_real)
    for position, data in enumerate(real_first):
        blocks = list(_report_dataset(sweep, by_data[data], prefix=f"data-{shown.index(data) + 1}"))
        yield Fold(f"On the data set {quote(data)}", blocks, is_open=position == 0)
    if len(by_data) > len(shown):
        yield Text(f"Only {MAX_PANELS} of the {len(by_data)} data sets are drawn. MLflow has every trial's graph.")


def _report_dataset(sweep: Sweep, configurations: Sequence[Configuration], prefix: str) -> Iterator[Block]:
    """Yield the blocks of one data set. The names of their files start with `prefix`."""
    nodes = configurations[0].graphs[0].nodes
    if len(nodes) > MAX_FIGURE_NODES:
        yield Text(f"Graphs of more than {MAX_FIGURE_NODES} nodes are not drawn. MLflow has their edges.")
        return
    truth = sweep.truth(configurations[0].trials[0].key)
    if truth is None or truth.is_partial:
        data_users = [configuration for configuration in configurations if not configuration.is_prior_alone]
        yield from report_consensus(sweep, data_users or configurations, f"{prefix}-consensus")
    shown = _select_configurations(configurations)
    if len(shown) < len(configurations):
        yield Text(
            f"There are {len(configurations):,} configurations, so only the best of each method is drawn. "
            "It was picked on these same seeds."
        )
    yield from _report_frequencies(sweep, shown, nodes, truth, prefix)
    winner = _find_winner(configurations) if len(configurations) > 1 else None
    for configuration in sorted(shown, key=lambda configuration: configuration is not winner):
        number = shown.index(configuration) + 1
        trial = _find_median_trial(configuration)
        yield from _draw_trial(sweep, configuration, trial, f"{prefix}-graph-{number}", configuration is winner)
        if configuration.is_real or sweep.is_search:
            yield from report_edges(sweep, configuration, trial, f"{prefix}-edges-{number}")


def _select_configurations(configurations: Sequence[Configuration]) -> Sequence[Configuration]:
    """Return all the configurations if they are few, and otherwise each method's best, or first if none is better."""
    if len(configurations) <= _MAX_DRAWN_CONFIGURATIONS:
        return configurations
    metric = choose_main_metric(configurations)
    groups = group_by(configurations, lambda configuration: configuration.method).values()
    if not is_ranked_by(configurations, metric):
        return [group[0] for group in groups]
    return [max(group, key=lambda configuration: configuration.compute_signed_mean(metric)) for group in groups]


def _report_frequencies(
    sweep: Sweep, configurations: Sequence[Configuration], nodes: Sequence[str], truth: Graph | None, prefix: str
) -> Iterator[Block]:
    """Yield matrices of the share of seeds with each edge, for the configurations that have several graphs."""
    repeated = [configuration for configuration in configurations if len(configuration.graphs) > 1]
    if not repeated:
        return
    if repeated[0].has_random_graph:
        yield Text("Each seed has a random true graph of its own, so the frequencies of edges are not drawn.")
        return
    caption = (
        f"The matrices show the share of seeds that found each edge on the data set {quote(repeated[0].data)}. "
        "An edge without a direction counts half each way."
    )
    if any(find_fixed_pairs(sweep, configuration.trials_with_graphs[0]) for configuration in repeated):
        caption += " A required or protected edge is kept whatever the data say, so its share is no evidence for it."
    order = order_nodes(truth) if truth else nodes
    batch_size = count_panels_per_figure(len(nodes))
    for number, start in enumerate(range(0, len(repeated), batch_size), start=1):
        batch = repeated[start : start + batch_size]
        frequencies = {configuration.name: compute_edge_frequencies(configuration) for configuration in batch}
        yield draw_frequency_matrices(frequencies, order, truth, f"{prefix}-frequencies-{number}", caption)


def _find_median_trial(configuration: Configuration) -> TrialRecord:
    metric = choose_main_metric([configuration])
    trials = sorted(configuration.trials_with_graphs, key=lambda trial: trial.outcome.metrics.get(metric, 0))
    return trials[(len(trials) - 1) // 2]


def _draw_trial(
    sweep: Sweep, configuration: Configuration, trial: TrialRecord, name: str, is_best: bool
) -> Iterator[Block]:
    """Draw one trial's graph. A matrix has no room for both the truth and the evidence, so each gets its own."""
    graph = trial.outcome.graph
    if graph is None:
        return
    truth = sweep.truth(trial.key)
    is_matrix = is_drawn_as_matrix(graph, truth)
    support = compute_edge_support(sweep, configuration, trial)
    widths = {edge: value for edge in graph.edges if (value := support.get_value(edge)) is not None}
    evidence = read_evidence(trial.outcome.evidence)
    sentences = _describe_trial(configuration, trial)
    if is_best:
        metric = choose_main_metric([configuration])
        score = format_number(configuration.compute_mean(metric))
        sentences.insert(1, f"That method has the best mean {format_metric_name(metric)} there, {score}.")
        sentences[0] = f"This is the best graph, from {describe_configuration(configuration)}."
    if widths and truth is None and not is_matrix:
        sentences.append(f"The wider an edge, the greater its {support.kind}.")
        if support.fixed_pairs:
            sentences.append(f"An edge that the method could not remove has no {support.kind}, and is drawn thin.")
    if evidence_summary := summarise_verdicts(graph.edges, evidence):
        sentences.append(evidence_summary)
    yield draw_graph_figure(graph, truth, name, " ".join([*sentences, *trial.outcome.notes]), widths, evidence)
    if evidence_summary and is_matrix and truth is not None:
        caption = (
            f"This is the same graph from {describe_configuration(configuration)}, "
            "with what the data alone say about each edge."
        )
        yield draw_evidence_matrix(graph, evidence, order_nodes(truth), f"{name}-evidence", caption)


def _describe_trial(configuration: Configuration, trial: TrialRecord) -> list[str]:
    """Return the sentences that say which trial a graph is from, and how well it scored."""
    sentences = [f"This graph is from {describe_configuration(configuration)}."]
    trial_count = len(configuration.graphs)
    if trial_count > 1:
        sentences.append(f"It was found with seed {trial.labels.seed}, the median of {trial_count} trials.")
    if "f1" in trial.outcome.metrics:
        sentences.append(f"Its F1 is {trial.outcome.metrics['f1']:.2f}.")
    return sentences
