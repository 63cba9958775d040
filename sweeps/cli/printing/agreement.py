"""This module describes how far the sources of a consensus graph agree, for `consensus` and `audit`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from causal_tasks.graphs.reference import ReferenceGraph


def describe_agreement(reference: "ReferenceGraph") -> str:
    """Return the origin of a consensus graph and its sources' agreement, or an empty string for any other graph."""
    f1 = reference.provenance.get("mean_pairwise_f1")
    if not isinstance(f1, int | float):
        return ""
    agreement = f"Pairs of sources agree at a mean F1 of {f1:.2f}"
    kappa = reference.provenance.get("fleiss_kappa")
    if isinstance(kappa, int | float):
        agreement += f", and Fleiss' kappa is {kappa:.2f}"
    return f"{reference.citation}, on {reference.provenance.get('made')}. {agreement}."
