"""This module loads the real tables that a dependency installs."""

import pandas as pd

BUILTIN_TABLES = ("diabetes",)
_DIABETES_COLUMNS = {
    "age": "age",
    "sex": "sex",
    "bmi": "BMI",
    "bp": "blood pressure",
    "s2": "LDL",
    "s3": "HDL",
    "s5": "log triglycerides",
    "s6": "glucose",
    "target": "progression",
}


def load_builtin_table(name: str) -> pd.DataFrame:
    """Return one of the `BUILTIN_TABLES`.

    `diabetes` is scikit-learn's copy of the 442 patients of Efron, Hastie, Johnstone and Tibshirani (2004). Total
    cholesterol and its ratio to HDL are left out, since the other lipids nearly determine them.
    """
    from sklearn import datasets

    frame: pd.DataFrame = getattr(datasets, f"load_{name}")(as_frame=True, scaled=False).frame
    return frame[list(_DIABETES_COLUMNS)].rename(columns=_DIABETES_COLUMNS)
