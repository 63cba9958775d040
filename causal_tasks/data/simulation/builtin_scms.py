"""This module defines the built-in structural causal models. In every equation, `e` is standard normal noise."""

from math import sqrt

import numpy as np

from causal_tasks.data.simulation.brain_images import draw_brains
from causal_tasks.data.simulation.equations import Equation, Scm
from causal_tasks.errors import InputError, suggest_name

_PROTEINS = "ageing and the proteins of Alzheimer's disease"
_AGE = "Age in years"
_AV45 = "Amyloid-beta burden on PET"
_TAU = "Level of phosphorylated tau"
_BRAIN = "Volume of the brain in millilitres"
_VENTRICLES = "Volume of the cerebral ventricles in millilitres"
_SLICE = "A synthetic image of a slice through the brain"
_CONDITIONED = {
    "age": Equation(_AGE, (), lambda e: 70 + 6 * e),
    "av45": Equation(_AV45, ("age",), lambda e, age: (age / 70) ** 2 * np.exp(0.15 * e)),
    "tau": Equation(_TAU, ("age", "av45"), lambda e, age, av45: 10 * (age / 70) ** 3 + 15 * av45 + 10 + 2 * e),
}

SCMS = {
    # This is equation 5 of Abdulaal et al. (2024), with the noises' second parameters read as variances.
    "neuropathic": Scm(
        "the neuropathic protein equations as printed, which are nearly collinear",
        _PROTEINS,
        {
            "age": Equation(_AGE, (), lambda e: 55 + e),
            "av45": Equation(_AV45, ("age",), lambda e, age: (age**2 + sqrt(0.3) * e + 90) / 60),
            "tau": Equation(_TAU, ("age", "av45"), lambda e, age, av45: (age**3 + av45 + sqrt(0.2) * e + 110) / 6),
        },
    ),
    "neuropathic_conditioned": Scm("the same graph, with every edge strong enough to see", _PROTEINS, _CONDITIONED),
    "neuropathic_extended": Scm(
        "that one, with a further parent of av45 and its own parent",
        _PROTEINS,
        {
            "ancestor": Equation("A remote cause of amyloid burden", (), lambda e: e),
            "parent": Equation("A direct cause of amyloid burden", ("ancestor",), lambda e, a: 0.8 * a + 0.6 * e),
            **_CONDITIONED,
            "av45": Equation(_AV45, ("age", "parent"), lambda e, age, p: (age / 70) ** 2 * np.exp(0.15 * (p + e))),
        },
    ),
    "synthetic_brains": Scm(
        "age and two volumes, which drive a synthetic brain-like image",
        "ageing of the brain",
        {
            "age": Equation(_AGE, (), lambda e: 72 + 8 * e),
            "brain_volume": Equation(_BRAIN, ("age",), lambda e, age: 1100 * np.exp(-0.006 * (age - 72) + 0.09 * e)),
            "ventricle_volume": Equation(
                _VENTRICLES,
                ("age", "brain_volume"),
                lambda e, age, brain: 35 * brain / 1100 * np.exp(0.025 * (age - 72) + 0.25 * e),
            ),
            "synthetic_image": Equation(
                _SLICE,
                ("age", "brain_volume", "ventricle_volume"),
                draw_brains,
                is_image=True,
            ),
        },
    ),
    # This is the graph `alzheimers` without its slice number. The numbers are invented.
    "synthetic_alzheimers": Scm(
        "risk factors, biomarkers and a test score, with a synthetic brain-like image",
        "Alzheimer's disease: risk factors, biomarkers and brain imaging",
        {
            "age": Equation(_AGE, (), lambda e: 72 + 8 * e),
            "sex": Equation("Biological sex", (), lambda e: (e > 0).astype(float), levels=("female", "male")),
            "APOE4": Equation(
                "Copies of the APOE e4 allele",
                (),
                lambda e: (e > 0.2).astype(float) + (e > 1.3),
                levels=("0", "1", "2"),
            ),
            "education": Equation("Years of schooling", (), lambda e: 15 + 2.5 * e),
            "av45": Equation(
                _AV45, ("age", "APOE4"), lambda e, age, apoe: 1.1 * np.exp(0.008 * (age - 72) + 0.12 * apoe + 0.12 * e)
            ),
            "tau": Equation(
                _TAU, ("age", "av45"), lambda e, age, av45: 21 * av45**1.2 * np.exp(0.01 * (age - 72) + 0.22 * e)
            ),
            "brain_volume": Equation(
                _BRAIN,
                ("age", "sex", "av45", "tau"),
                lambda e, age, male, av45, tau: (
                    1080 * np.exp(0.09 * male - 0.003 * (age - 72) + 0.06 * e) * av45**-0.12 * (tau / 25) ** -0.08
                ),
            ),
            "ventricle_volume": Equation(
                _VENTRICLES,
                ("age", "sex", "brain_volume", "tau"),
                lambda e, age, male, brain, tau: (
                    30 * np.exp(0.2 * male + 0.012 * (age - 72) + 0.18 * e) * (brain / 1100) ** -0.8 * (tau / 25) ** 0.2
                ),
            ),
            "moca": Equation(
                "Score on the MoCA cognitive screening test",
                ("age", "education", "brain_volume", "tau"),
                lambda e, age, years, brain, tau: (
                    12 - 0.07 * (age - 72) + 0.3 * years + brain / 120 - tau / 10 + 1.5 * e
                ),
            ),
            "synthetic_image": Equation(
                _SLICE,
                ("brain_volume", "ventricle_volume"),
                lambda rng, brain, ventricles: draw_brains(rng, np.full(len(brain), 72), brain, ventricles),
                is_image=True,
            ),
        },
    ),
}


def find_scm(name: str) -> Scm:
    """Return the built-in SCM of that name. Raise `InputError` if there is none."""
    if name not in SCMS:
        raise InputError(f"{name!r} is no built-in SCM. {suggest_name(name, SCMS)}")
    return SCMS[name]
