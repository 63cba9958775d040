"""This module makes a trial from the ledger ready to run, for when its spec cannot be planned.

That is so for the trials of a search, for a spec that held Python objects, and while one of the tables is missing.
The ledger leaves out what does not determine a result: resources, the names of LLMs, and the text of documents.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from causal_tasks.data.catalogue.networks import add_published_network
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.network import Network
from causal_tasks.io.text import use_encoding
from causal_tasks.llm.retrieval import Retrieval, RetrievalSettings
from causal_tasks.llm.settings import Llm, Model
from causal_tasks.methods.registry import find_method
from causal_tasks.plug_ins.loading import import_function
from cluster.resources import IO_BOUND
from sweeps.archive.contents import list_trial_plug_ins
from sweeps.spec.document import Spec
from sweeps.spec.recipes import DataRecipe
from sweeps.storage.inputs.record import SweepInputs
from sweeps.tasks.discovery.resources import read_resources
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.prior import PriorTask
from sweeps.tasks.trial import Trial


class TrialRestorer:
    """A `TrialRestorer` completes the stored trials of one archive. It imports the author's code.

    Attributes:
        llms: The LLMs that the trials restored so far ask, by the names that they were given here.
    """

    def __init__(self, spec: Spec, inputs: SweepInputs) -> None:
        self.llms: dict[str, Llm] = {}
        self._spec = spec
        self._inputs = inputs
        self._folder = str(spec.folder)
        self._find_network = cache(self._fetch_network)
        self._retrievals: dict[str, Retrieval] = {}

    def restore(self, trial: Trial, has_failed: bool) -> Trial:
        """Return a stored trial as one that can run.

        Args:
            trial: The trial, as the ledger has it.
            has_failed: Whether it failed for the author, perhaps at one of the spec's limits.

        Raises:
            InputError: If its code cannot be imported, or its network or documents cannot be had.
        """
        for name in set(list_trial_plug_ins(trial)) - {trial.method}:
            import_function(name, "function", self._folder)
        llms = (self._name_llm(trial.model),) if trial.model else ()
        trial = replace(trial, data=self._restore_data(trial.data), llms=llms, resources=IO_BOUND)
        if not isinstance(trial, DiscoveryTrial):
            return trial
        method = find_method(trial.method, self._folder)
        resources = read_resources({}, method, self._spec.settings.limits, asks_llm=bool(llms), is_parallel=False)
        if not has_failed:
            # The method's entry may have raised the spec's limits.
            resources = resources._replace(seconds=None, memory_gb=None)
        prior_tasks = tuple(map(self._restore_prior_task, trial.prior_tasks))
        copies = {file.sha256: self._spec.folder / file.name for file in self._inputs.files}
        program = trial.program.load_contents(copies) if trial.program else None
        return replace(trial, folder=self._folder, resources=resources, prior_tasks=prior_tasks, program=program)

    def _name_llm(self, model: Model) -> str:
        name = model.model_dump_json()
        if name not in self.llms:
            self.llms[name] = Llm(**model.model_dump())
        return name

    def _restore_data(self, recipe: DataRecipe) -> DataRecipe:
        simulation = recipe.simulation
        fields = {name: getattr(recipe, name) for name in DataRecipe.model_fields}
        if simulation and simulation.has_custom_mechanism:
            return DataRecipe(**(fields | {"folder": self._folder}))
        if simulation and simulation.mechanism == "network" and recipe.network is None:
            return DataRecipe(**(fields | {"network": self._find_network(recipe.graph)}))
        return recipe

    def _fetch_network(self, graph: Graph | None) -> Network | None:
        for name in self._inputs.networks:
            reference = load_graph(name, self._spec.folder)
            if reference.graph.as_complete() == graph:
                return add_published_network(reference, name, {"mechanism": "network"}).network
        raise InputError("The archive does not say which network the data were drawn from.")

    def _restore_prior_task(self, task: PriorTask) -> PriorTask:
        elicitation = task.elicitation
        llms = [self._name_llm(elicitation.model)]
        if retrieval := elicitation.retrieval:
            llms.append(self._name_llm(retrieval.embedder))
            elicitation = elicitation.model_copy(update={"retrieval": self._attach_passages(retrieval)})
        return replace(task, elicitation=elicitation, llms=tuple(llms))

    def _attach_passages(self, retrieval: Retrieval) -> Retrieval:
        if retrieval.documents not in self._retrievals:
            matches = (found for found in self._read_documents(retrieval) if found.documents == retrieval.documents)
            found = next(matches, None)
            if found is None:
                raise InputError("The archive's documents do not give the passages that the LLM was shown.")
            self._retrievals[retrieval.documents] = found
        return retrieval.model_copy(update={"passages": self._retrievals[retrieval.documents].passages})

    def _read_documents(self, retrieval: Retrieval) -> Iterator[Retrieval]:
        embedder = self.llms[self._name_llm(retrieval.embedder)]
        for name in [*self._inputs.document_folders, "."]:
            found = None
            with suppress(InputError), use_encoding(self._spec.settings.encoding):
                found = RetrievalSettings(folder=name, embedder=embedder).read(self._spec.folder / name)
            if found:
                yield found
