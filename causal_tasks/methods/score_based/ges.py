"""This module runs the GES of the andrey package, on that package's linear Gaussian BIC or on a `LocalScore`."""

from contextlib import suppress

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings, make_andrey_knowledge
from causal_tasks.methods.adapters.andrey_internals import AndreyScore, Deviance, make_andrey_bic, run_andrey_ges
from causal_tasks.methods.score_based.parameters import GesParameters, tag_score_based
from causal_tasks.methods.score_based.shared_scores import get_shared_score
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


@fix_andrey_settings()
def run_ges(dataset: Dataset, prior: Prior | None, parameters: GesParameters, context: Context) -> Result:
    """Run greedy equivalence search (Chickering, 2002).

    The search adds edges to an equivalence class while that improves the score, and then removes edges while that
    does. causal-learn's GES takes no constraints, so `reference` has no effect if the prior has any.
    """
    constraints = Constraints(prior, dataset.names)
    if parameters.reference and not constraints:
        from causal_tasks.methods.score_based.references import run_reference_ges

        return Result(run_reference_ges(dataset, parameters))
    score = _choose_score(dataset, parameters, context)
    structure = run_andrey_ges(score, len(dataset.names), make_andrey_knowledge(constraints))
    return Result(convert_andrey_graph(dataset.names, structure))


def _choose_score(dataset: Dataset, parameters: GesParameters, context: Context) -> AndreyScore:
    """Return andrey's own BIC where it applies, and otherwise the shared `LocalScore`."""
    if parameters.score == "bic":
        # andrey's BIC refuses dependent columns, which a resample can have.
        with suppress(ValueError):
            return make_andrey_bic(standardise(dataset.values), parameters.penalty)
    return Deviance(get_shared_score(parameters, context))


GES = Method(run_ges, GesParameters, tags=tag_score_based, handles=("constraints", "determined"))
