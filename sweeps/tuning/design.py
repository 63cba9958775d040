"""A tuning spec, read and checked: which methods are searched, on which data, and what is kept for the test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optuna.distributions import distribution_to_json
from pydantic import Field, field_validator

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.controls.columns import ControlCounts
from causal_tasks.evaluation.controls.metric_names import CONTROL_F1, CONTROL_SIGNS
from causal_tasks.evaluation.data_metrics import find_source_metric
from causal_tasks.evaluation.metric_ranges import TIMES, TRUTH_FREE
from causal_tasks.io.text import use_encoding
from causal_tasks.io.yaml_files import locate, replace_items
from causal_tasks.methods.registry import find_method
from causal_tasks.parameters import Parameters, validate
from causal_tasks.plug_ins.loading import collect_sources
from sweeps.spec.data.datasets import data_sources
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec, blame, count_or_list
from sweeps.spec.grid import check_size, grid_size
from sweeps.spec.llms import configured_llms
from sweeps.spec.recipes import content_key
from sweeps.tasks.discovery import DiscoveryTrial
from sweeps.tasks.discovery_plan import Planner
from sweeps.tasks.plan import Plan, tables_of
from sweeps.tasks.trial import Trial
from sweeps.tuning.objectives import needs_truth, read_objectives
from sweeps.tuning.space import extremes, searchable, space_for
from sweeps.tuning.subject import Subject, labelled

_SEEDS, _HELD_OUT = 5, 0.2
_CONTROLS = ControlCounts(decoys=3, planted=3)


class Tune(Parameters):
    search: dict[str, Any] = Field(min_length=1)
    objective: Any = "f1"
    trials: int = Field(default=50, ge=1, le=100_000)
    test_seeds: tuple[int, ...] | int = 10
    test_datasets: list[Any] = Field(default=[], min_length=1)
    prune_after: int | None = Field(default=3, ge=1)
    in_flight: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)

    @field_validator("test_seeds", mode="before")
    @classmethod
    def _check_seeds(cls, given: Any) -> tuple[int, ...] | int:
        seeds = count_or_list(given)
        return seeds if isinstance(given, list | tuple | range) else len(seeds)


class Design:
    """`subjects` are tuned, and `baselines`, which have none of the searched parameters, only join the test."""

    def __init__(self, spec: Spec) -> None:
        with use_encoding(spec.settings.encoding):
            self._read(spec)

    def _read(self, spec: Spec) -> None:
        settings = spec.settings
        if settings.tune is None or settings.memorisation or settings.fits:
            raise InputError(
                "A tuning spec has `datasets`, `methods` and `tune: {search: {...}}`, and no memorisation or fits."
            )
        self.spec, self._written = spec, spec.document["tune"]
        self.tune = validate(Tune, self._written, "`tune`")
        with blame(self._written, "objective"):
            self.objectives = read_objectives(self.tune.objective)
        needed = filter(None, map(find_source_metric, self.objectives))
        self.spec = spec = spec.with_settings(metrics=(*settings.metrics, *needed))
        self.is_truth_free = not set(TRUTH_FREE).isdisjoint(self.objectives)
        self.seeds = settings.seeds if "seeds" in spec.document else tuple(range(_SEEDS))
        self.test_seeds = self._test_seeds()
        check_size(grid_size(settings.datasets) * grid_size(settings.methods) * len(self.seeds) * self.tune.trials)
        found = data_sources(spec, [*settings.datasets, *self.tune.test_datasets])
        count = len(data_sources(spec, settings.datasets)) if self.tune.test_datasets else len(found)
        if self.tune.test_datasets and count == len(found):
            raise InputError(f"{locate(self._written, 'test_datasets')}`test_datasets` must differ from `datasets`.")
        prepared = list(map(self._prepared, found))
        self.sources, self.test_sources = prepared[:count], prepared[count:] or prepared
        llms = configured_llms(spec)
        self.planner = Planner(spec, prepared, llms)
        every = self._subjects(list(self.planner.entries(settings.methods)))
        self.subjects = [replace(each, key=self._key(each)) for each in every if each.space]
        self.baselines = [each for each in every if not each.space]
        probes = [trial for subject in self.subjects for trial in self._probes(subject)]
        self.plan = Plan(settings.name, spec, probes, tables_of(prepared), self.planner.llms, collect_sources())
        self.test_plan({subject.name: [subject.defaults()] for subject in self.subjects})

    def trials(self, subject: Subject, settings: Mapping[str, Any], number: int, seeds: Sequence[int]) -> list[Trial]:
        cells = self.planner.cells_of(subject.with_settings(settings), {"tune.trial": number})
        if not (trials := self.planner.trials(cells, self.sources, seeds, repeat=True)):
            raise InputError(f"`only` keeps the prior of {subject.entry['method']!r} from every data set.")
        return self._timed_fairly(trials)

    def test_plan(self, winners: Mapping[str, Sequence[Mapping[str, Any]]]) -> Plan:
        """Each subject's defaults and winners, and the baselines, on what the search has not seen."""
        entries: list[tuple[Subject, str, Mapping[str, Any]]] = [(each, "baseline", {}) for each in self.baselines]
        for subject in self.subjects:
            entries.append((subject, "default", subject.defaults()))
            entries += [(subject, *each) for each in labelled(winners[subject.name]).items()]
        cells = [
            cell
            for subject, label, settings in entries
            for cell in self.planner.cells_of(
                subject.with_settings(settings), {"tune.study": subject.name, "tune.settings": label}
            )
        ]
        trials = self._timed_fairly(self.planner.trials(cells, self.test_sources, self.test_seeds))
        return replace(self.plan, name=f"{self.plan.name}/held-out", trials=trials)

    def _timed_fairly(self, trials: list[DiscoveryTrial]) -> list[Trial]:
        """Shared work would make every setting but the first look quick, so when time counts there is none."""
        if set(TIMES).isdisjoint(self.objectives):
            return list(trials)
        return [replace(trial, key=content_key(trial.key, "alone"), shared_work="") for trial in trials]

    def _test_seeds(self) -> tuple[int, ...]:
        given = self.tune.test_seeds
        if isinstance(given, int):
            return tuple(range(max(self.seeds) + 1, max(self.seeds) + 1 + given))
        if (shared := set(given) & set(self.seeds)) and not self.tune.test_datasets:
            place = locate(self._written, "test_seeds")
            raise InputError(f"{place}seed {min(shared)} is also one of `seeds`, so it would test nothing. Use others.")
        return given

    def _prepared(self, source: DataSource) -> DataSource:
        for name in self.objectives:
            if needs_truth(name) and source.truth is None:
                raise InputError(
                    f"{locate(self._written, 'objective')}{name!r} needs a true graph, and {source.name!r} has none. "
                    f"Give it a `graph`, or use the objective {CONTROL_F1!r}, {TRUTH_FREE[0]!r}, {TRUTH_FREE[1]!r} or "
                    "'check_score'."
                )
            if name in CONTROL_SIGNS:
                with blame(self._written, "objective"):
                    source = _ensure_controls(source, name)
        return source.holding_out(_HELD_OUT) if self.is_truth_free and not source.recipe.held_out else source

    def _subjects(self, entries: Sequence[Mapping[str, Any]]) -> list[Subject]:
        search, methods = self._written["search"], [find_method(entry["method"]) for entry in entries]
        known = [name for method in methods for name in searchable(method)]
        for name in (name for name in search if name not in known):
            raise InputError(f"{locate(search, name)}no method here has {name!r}. {suggest_name(name, known)}")
        subjects: list[Subject] = []
        for entry, method in zip(entries, methods, strict=True):
            name, number = entry["method"], sum(each.entry["method"] == entry["method"] for each in subjects)
            subject = Subject(entry, space_for(method, search), f"{name} ({number + 1})" if number else name)
            twin = next((each for each in subjects if each.fixed() == subject.fixed()), None)
            if twin is None:
                subjects.append(subject)
            elif twice := [key for key in subject.space if twin.entry.get(key) != entry.get(key)]:
                raise InputError(f"{locate(entry, twice[0])}{twice[0]!r} is searched, so it cannot be a list too.")
        return subjects

    def _key(self, subject: Subject) -> str:
        space = {name: distribution_to_json(each) for name, each in subject.space.items()}
        settings = self.seeds, list(self.objectives.items()), self.tune.prune_after, self.tune.seed
        return content_key(sorted(trial.key for trial in self._probes(subject)), space, settings)

    def _probes(self, subject: Subject) -> list[Trial]:
        """The defaults, and each parameter at its ends: so a bad range is refused before anything runs."""
        defaults, search = subject.defaults(), self._written["search"]
        trials = self.trials(subject, defaults, 0, self.seeds[:1])
        for name, distribution in subject.space.items():
            # In the place of `search`, so that a message points there.
            entry = replace_items(search, subject.entry)
            for value in extremes(distribution):
                trials += self.trials(replace(subject, entry=entry), {**defaults, name: value}, 0, self.seeds[:1])
        return trials


def _ensure_controls(source: DataSource, objective: str) -> DataSource:
    """Give a table the default controls if it has none, and refuse data on which that objective is undefined."""
    if source.table is None:
        raise InputError(f"{objective!r} needs a table with `controls`, but {source.name!r} is simulated. Use 'f1'.")
    counts = source.recipe.controls
    if counts is None:
        return source.add_controls(_CONTROLS)
    kind = "decoys" if objective == "decoys_kept" else "planted"
    if not getattr(counts, kind):
        raise InputError(f"{objective!r} needs `{kind}` above 0 in the `controls` of {source.name!r}.")
    return source
