"""This module reads a tuning spec: which methods are searched, on which data, and what is kept for the final test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any, Literal

from optuna.distributions import distribution_to_json
from pydantic import Field, field_validator

from causal_tasks.errors import InputError
from causal_tasks.evaluation.controls.metric_names import CONTROL_F1, CONTROL_SIGNS
from causal_tasks.evaluation.data_metrics import find_source_metric
from causal_tasks.evaluation.metric_ranges import TIMES, TRUTH_FREE
from causal_tasks.io.text import use_encoding
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import Parameters, validate
from causal_tasks.plug_ins.loading import collect_sources
from dashboards.statistics.tuning import folds
from sweeps.spec.checks import locate_errors
from sweeps.spec.data.datasets import read_data_sources
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec, parse_seeds
from sweeps.spec.grid import check_size, count_cells
from sweeps.spec.llms import read_llms
from sweeps.spec.recipes import compute_content_key
from sweeps.tasks.discovery.method_grid import MethodCell, protect_only
from sweeps.tasks.discovery.planner import Planner
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.omissions import Omissions, Refusal, SkippedPair, list_skipped_pairs
from sweeps.tasks.plan import Plan, collect_tables
from sweeps.tasks.trial import Trial
from sweeps.tuning.independence import DataGroup, find_leak, group_sources
from sweeps.tuning.objectives import ensure_controls, needs_truth, read_objectives
from sweeps.tuning.space import (
    check_searched_names,
    count_settings,
    flatten_search,
    list_extremes,
    read_space,
    select_ranges,
)
from sweeps.tuning.tuned_method import TunedMethod, label_winners

# These are the settings of one tuned method, by their labels.
LabelledSettings = Mapping[str, Mapping[str, Any]]

_DEFAULT_SEED_COUNT = 5
# On one graph, five seeds seldom tell a real gain from noise. Pruning keeps poor settings from running them all.
_MANY_SEEDS = 20
# Defaults that lie outside the search space are no Optuna trial, and have this in the column `tune.trial`.
_OUTSIDE_SPACE_NUMBER = -1
# A data set holds this share out if an objective needs held-out rows, and the spec gives none.
_DEFAULT_HELD_OUT = 0.2


class TuneSettings(Parameters):
    """This class holds the keys of a spec's `tune`.

    Attributes:
        search: The choices or the range of each searched parameter. A key like `ges.penalty` is for one method.
        objective: The metric or metrics to optimise.
        trials: The number of Optuna trials for each tuned method.
        test_seeds: The seeds of the final test, or the number of new seeds to take for it.
        test_datasets: The data sets of the final test. By default it uses those of the search.
        hold_out: What the final test holds out if there are no `test_datasets`: each of the `datasets` in turn, or new
            `seeds`. The default is `datasets` if there are several independent ones.
        prune_after: The number of seeds after which a poor setting may first be dropped. None turns pruning off.
        in_flight: The most Optuna trials of one method to run at once.
        seed: The seed of the sampler.
    """

    search: dict[str, Any] = Field(min_length=1)
    objective: Any = "f1"
    trials: int = Field(default=50, ge=1, le=100_000)
    test_seeds: tuple[int, ...] | int = 10
    test_datasets: list[Any] = Field(default=[], min_length=1)
    hold_out: Literal["datasets", "seeds"] | None = None
    prune_after: int | None = Field(default=3, ge=1)
    in_flight: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)

    @field_validator("test_seeds", mode="before")
    @classmethod
    def _parse_test_seeds(cls, value: Any) -> tuple[int, ...] | int:
        seeds = parse_seeds(value)
        return seeds if isinstance(value, list | tuple | range) else len(seeds)


class TuningDesign:
    """This class holds a tuning spec that has been read and checked, and plans the trials of its search and its test.

    Attributes:
        spec: The spec, with any metrics added that the objectives need.
        tune: The checked keys of `tune`.
        objectives: The sign of each objective, which is 1 if higher is better and -1 if lower is.
        is_truth_free: Whether an objective is scored on held-out rows.
        seeds: The seeds of the search.
        test_seeds: The seeds of the final test.
        sources: The data sets of the search.
        test_sources: The data sets of the final test.
        groups: The data sets of the search, in groups that share no graph or table with each other.
        leaves_out: Whether the final test leaves each of those groups out in turn.
        tuned_methods: The methods that are tuned.
        baselines: The methods that have none of the searched parameters. They only join the final test.
        plan: The tables, LLMs and code of the search. Its trials are samples from the search space, and are not run.

    Raises:
        InputError: If the spec or its files have a fault.
    """

    def __init__(self, spec: Spec) -> None:
        settings = spec.settings
        if settings.tune is None or settings.memorisation or settings.fits:
            raise InputError(
                "A tuning spec has `datasets`, `methods` and `tune: {search: {...}}`, and no memorisation or fits."
            )
        if settings.exclude:
            raise InputError(
                f"{locate(spec.document, 'exclude')}a search takes no `exclude`, because it must score all settings on "
                "the same data. Give a method `only`, or narrow `search`. `exclude: null` removes an inherited one."
            )
        self._tune_entry = spec.document["tune"]
        self.tune = validate(TuneSettings, self._tune_entry, "`tune`")
        self._search = flatten_search(self._tune_entry["search"])
        with locate_errors(self._tune_entry, "objective"):
            self.objectives = read_objectives(self.tune.objective)
        needed_metrics = filter(None, map(find_source_metric, self.objectives))
        self.spec = spec.with_settings(metrics=(*settings.metrics, *needed_metrics))
        self.is_truth_free = not set(TRUTH_FREE).isdisjoint(self.objectives)
        self.seeds = settings.seeds if "seeds" in spec.document else tuple(range(_DEFAULT_SEED_COUNT))
        cell_count = count_cells(settings.datasets) * count_cells(protect_only(settings.methods))
        check_size(cell_count * len(self.seeds) * self.tune.trials)

        with use_encoding(settings.encoding):
            self.sources, test_only_sources = self._read_sources()
            if "seeds" not in spec.document and self._has_free_seeds():
                self.seeds = self._list_many_seeds()
            self.test_seeds = self._choose_test_seeds()
            self.test_sources = test_only_sources or self.sources
            all_sources = [*self.sources, *test_only_sources]
            self._planner = Planner(self.spec, all_sources, read_llms(self.spec))
            methods = self._read_methods()
            self._refusals: list[Refusal] = []
            self._search_sources = {method.name: self._select_sources(method) for method in methods if method.space}
            self.groups = group_sources(self.sources)
            probes = {method.name: self._plan_probes(method) for method in methods if method.space}
            self._groups_by_data = {
                source.make_recipe(seed).key: group
                for group in self.groups
                for source in group.sources
                for seed in self.seeds
            }
            self._method_groups = {
                name: list(dict.fromkeys(map(self.get_group, trials))) for name, trials in probes.items()
            }
            self.leaves_out = self._decide_to_leave_out()
            self.tuned_methods = [self._complete(method, probes[method.name]) for method in methods if method.space]
            self.baselines = [method for method in methods if not method.space]
            samples = [trial for trials in probes.values() for trial in trials]
            tables = collect_tables(all_sources)
            self.plan = Plan(settings.name, self.spec, samples, tables, self._planner.llms, collect_sources())
            # Planning the final test now finds its faults before the search has run.
            test = self.plan_test({method.name: [method.find_defaults()] for method in self.tuned_methods})
            self.plan = replace(self.plan, skipped=self._list_skipped_pairs(test))

    def plan_trials(
        self, method: TunedMethod, settings: Mapping[str, Any], number: int, seeds: Sequence[int]
    ) -> list[DiscoveryTrial]:
        """Return the trials that score one setting of a method on the search's data sets.

        Args:
            method: The method that is tuned.
            settings: The values of its searched parameters.
            number: The number of the Optuna trial, which becomes a result column.
            seeds: The seeds to run. A trial that no seed can change is listed under each, with the same key.
        """
        cells = self._planner.methods.expand_entry(method.make_entry(settings), {"tune.trial": number})
        trials = self._planner.plan_trials(cells, self._search_sources[method.name], seeds, every_seed=True)
        if not trials:
            raise InputError(f"`only` keeps {method.entry['method']!r} or its prior from every data set of the search.")
        return self._unshare_work_if_timed(trials)

    def plan_default_trials(self, method: TunedMethod) -> list[DiscoveryTrial]:
        """Return the trials of a method's defaults on all the seeds, with which every setting is compared."""
        number = 0 if method.has_defaults_in_space else _OUTSIDE_SPACE_NUMBER
        return self.plan_trials(method, method.find_defaults(), number, self.seeds)

    def count_optuna_trials(self, method: TunedMethod) -> int:
        """Return the number of a method's Optuna trials. Settings that are spread beforehand never repeat."""
        return int(min(self.tune.trials, count_settings(method.space))) if self.leaves_out else self.tune.trials

    def get_group(self, trial: Trial) -> DataGroup:
        """Return the group of the data set of one of the search's trials."""
        return self._groups_by_data[trial.data.key]

    def get_groups(self, method: TunedMethod) -> list[DataGroup]:
        """Return the groups of data sets on which a method is searched."""
        return self._method_groups[method.name]

    def plan_test(
        self,
        winners: Mapping[str, Sequence[Mapping[str, Any]]],
        fold_winners: Mapping[str, Mapping[str, LabelledSettings]] | None = None,
    ) -> Plan:
        """Plan the final test of the baselines, and of each tuned method's defaults and winners.

        Args:
            winners: The best settings of each tuned method, by its name.
            fold_winners: The settings that were chosen without each group of data sets, by the name of the method and
                then of the group. For a method that is listed here, they are tested in place of its winners.
        """
        omissions = Omissions(self.spec)
        trials = []
        for group in self.groups if self.leaves_out else [DataGroup("", self.test_sources)]:
            cells = []
            for baseline in self.baselines:
                cells += self._list_test_cells(baseline, "baseline", {}, group)
            for method in self.tuned_methods:
                tuned: LabelledSettings = label_winners(winners[method.name])
                if fold_winners and method.name in fold_winners:
                    tuned = fold_winners[method.name].get(group.name, {})
                for label, settings in {"default": method.find_defaults(), **tuned}.items():
                    cells += self._list_test_cells(method, label, settings, group)
            trials += self._planner.plan_trials(cells, group.sources, self.test_seeds, omissions=omissions)
        trials, skipped = omissions.select_trials(trials)
        name = f"{self.plan.name}/held-out"
        return replace(self.plan, name=name, trials=self._unshare_work_if_timed(trials), skipped=skipped)

    def _decide_to_leave_out(self) -> bool:
        hold_out = self.tune.hold_out
        location = locate(self._tune_entry, "hold_out")
        if hold_out and self.tune.test_datasets:
            raise InputError(f"{location}`test_datasets` are held out already, so remove them or `hold_out`.")
        has_several = any(len(groups) > 1 for groups in self._method_groups.values())
        if hold_out == "datasets" and not has_several:
            raise InputError(
                f"{location}leaving data sets out needs two that share no graph or table. Add one, or use `seeds`."
            )
        return has_several and hold_out != "seeds" and not self.tune.test_datasets

    def _complete(self, method: TunedMethod, probes: Sequence[DiscoveryTrial]) -> TunedMethod:
        """Return a method with the key of its study and the kind of its final test."""
        method = replace(method, key=self._compute_key(method, probes))
        groups = self.get_groups(method)
        if self.leaves_out and len(groups) > 1:
            return replace(method, test=folds.LEFT_OUT)
        searched = [source for group in groups for source in group.sources]
        tested = self.test_sources if self.tune.test_datasets else searched
        shares_seeds = not set(self.seeds).isdisjoint(self.test_seeds)
        if leak := find_leak(searched, tested, probes, shares_seeds):
            return replace(method, test=folds.NOT_INDEPENDENT, leak=leak)
        return replace(method, test=folds.TEST_DATASETS if self.tune.test_datasets else folds.NEW_SEEDS)

    def _select_sources(self, method: TunedMethod) -> list[DataSource]:
        """Return the data sets of a method's search, which leaves out those that none of its settings can take.

        One that only some settings can take stays, and planning then refuses it: settings are comparable only if they
        are scored on the same data. All stay if the method can take none, so that planning gives the reason.
        """
        cells = [
            cell for entry in self._list_probe_entries(method) for cell in self._planner.methods.expand_entry(entry)
        ]
        kept = []
        skipped = []
        for source in self.sources:
            refusals = [self._planner.describe_refusal(source, cell) for cell in cells if cell.is_for(source)]
            if refusals and all(refusal.mismatch for refusal in refusals):
                skipped.append(refusals[0])
            else:
                kept.append(source)
        if not any(cell.is_for(source) for source in kept for cell in cells):
            return self.sources
        self._refusals += skipped
        return kept

    def _list_skipped_pairs(self, test: Plan) -> list[SkippedPair]:
        """Return the pairs that the final test skips, and then any others that the search does."""
        test_pairs = {(pair.method, pair.dataset) for pair in test.skipped}
        search_pairs = list_skipped_pairs(self._refusals, [*self.plan.trials, *test.trials])
        return [*test.skipped, *(pair for pair in search_pairs if (pair.method, pair.dataset) not in test_pairs)]

    def _list_test_cells(
        self, method: TunedMethod, label: str, settings: Mapping[str, Any], group: DataGroup
    ) -> list[MethodCell]:
        columns = {
            folds.STUDY_COLUMN: method.name,
            folds.SETTINGS_COLUMN: label,
            folds.TEST_COLUMN: method.test,
            folds.FOLD_COLUMN: group.name,
        }
        filled_columns = {name: value for name, value in columns.items() if value}
        return self._planner.methods.expand_entry(method.make_entry(settings), filled_columns)

    def _unshare_work_if_timed(self, trials: list[DiscoveryTrial]) -> list[DiscoveryTrial]:
        """Turn shared work off if time is an objective, since it would make every setting but the first look quick."""
        if set(TIMES).isdisjoint(self.objectives):
            return trials
        return [replace(trial, key=compute_content_key(trial.key, "alone"), shared_work="") for trial in trials]

    def _has_free_seeds(self) -> bool:
        """Return whether the search is on one simulated data set, and no further seed could cost LLM calls."""
        return len(self.sources) == 1 and self.sources[0].table is None and not self.spec.settings.llms

    def _list_many_seeds(self) -> tuple[int, ...]:
        """Return the default seeds of such a search, which are none of those that the final test names."""
        named = self.tune.test_seeds if isinstance(self.tune.test_seeds, tuple) else ()
        return tuple(islice((seed for seed in count() if seed not in named), _MANY_SEEDS))

    def _choose_test_seeds(self) -> tuple[int, ...]:
        test_seeds = self.tune.test_seeds
        if isinstance(test_seeds, int):
            first_unused = max(self.seeds) + 1
            return tuple(range(first_unused, first_unused + test_seeds))
        shared_seeds = set(test_seeds) & set(self.seeds)
        if shared_seeds and not self.tune.test_datasets:
            raise InputError(
                f"{locate(self._tune_entry, 'test_seeds')}seed {min(shared_seeds)} is also one of `seeds`, "
                "so it would test nothing. Use others."
            )
        return test_seeds

    def _read_sources(self) -> tuple[list[DataSource], list[DataSource]]:
        """Return the data sets of the search, and those that only the final test uses."""
        search_entries = self.spec.settings.datasets
        # Both lists are read together, so that their labels are distinct.
        sources = read_data_sources(self.spec, [*search_entries, *self.tune.test_datasets])
        search_count = len(sources)
        if self.tune.test_datasets:
            search_count = len(read_data_sources(self.spec, search_entries))
            if search_count == len(sources):
                location = locate(self._tune_entry, "test_datasets")
                raise InputError(f"{location}`test_datasets` must differ from `datasets`.")
        sources = [self._prepare_source(source) for source in sources]
        return sources[:search_count], sources[search_count:]

    def _prepare_source(self, source: DataSource) -> DataSource:
        """Add the controls or held-out rows that the objectives need, and refuse data that lack a needed truth."""
        for objective in self.objectives:
            if needs_truth(objective) and source.truth is None:
                raise InputError(
                    f"{locate(self._tune_entry, 'objective')}{objective!r} needs a true graph, and {source.name!r} has "
                    f"none. Give it a `graph`, or use the objective {CONTROL_F1!r}, {TRUTH_FREE[0]!r}, "
                    f"{TRUTH_FREE[1]!r} or 'check_score'."
                )
            if objective in CONTROL_SIGNS:
                with locate_errors(self._tune_entry, "objective"):
                    source = ensure_controls(source, objective)
        if self.is_truth_free and not source.recipe.held_out:
            return source.hold_out(_DEFAULT_HELD_OUT)
        return source

    def _read_methods(self) -> list[TunedMethod]:
        """Return each distinct cell of `methods`, with its search space. That of a baseline is empty."""
        search = self._search
        entries = list(self._planner.methods.iterate_entries())
        check_searched_names(search, entries)
        methods: list[TunedMethod] = []
        for entry in entries:
            name = entry["method"]
            number = 1 + sum(other.entry["method"] == name for other in methods)
            numbered_name = f"{name} ({number})" if number > 1 else name
            method = TunedMethod(entry, read_space(find_method(name), select_ranges(entry, search)), numbered_name)
            duplicate = next((other for other in methods if other.fixed_keys == method.fixed_keys), None)
            if duplicate is None:
                methods.append(method)
                continue
            for key in method.space:
                if duplicate.entry.get(key) != entry.get(key):
                    raise InputError(f"{locate(entry, key)}{key!r} is searched, so it cannot be a list too.")
        return methods

    def _compute_key(self, method: TunedMethod, probes: Sequence[Trial]) -> str:
        """Hash all that the values of a method's study depend on, so that a changed spec starts a new study."""
        probe_keys = sorted(trial.key for trial in probes)
        space = {name: distribution_to_json(distribution) for name, distribution in method.space.items()}
        settings = (self.seeds, list(self.objectives.items()), self.tune.prune_after, self.tune.seed)
        key = compute_content_key(probe_keys, space, settings)
        # A study whose proposals have followed the scores cannot serve a test that leaves data sets out.
        return compute_content_key(key, folds.LEFT_OUT) if self.leaves_out else key

    def _plan_probes(self, method: TunedMethod) -> list[DiscoveryTrial]:
        """Plan the defaults, and each parameter at its extremes, so that a bad range is refused before any run."""
        probes = [replace(method, entry=entry) for entry in self._list_probe_entries(method)]
        return [trial for probe in probes for trial in self.plan_trials(probe, {}, 0, self.seeds[:1])]

    def _list_probe_entries(self, method: TunedMethod) -> list[Mapping[str, Any]]:
        """Return a method's entry with its defaults, and then with each parameter at each of its extremes."""
        default_entry = method.make_entry(method.find_defaults())
        entries: list[Mapping[str, Any]] = [default_entry]
        ranges = select_ranges(method.entry, self._search)
        for name, distribution in method.space.items():
            for value in list_extremes(distribution):
                # This copy of the entry has the lines of `search`, so that an error points there.
                entries.append(replace_items(ranges, {**default_entry, name: value}))
        return entries
