"""This module converts the publishers' files to tables whose columns are the nodes of their graphs.

Each function takes the paths of a set's files, in the order of its entry, and the graph's nodes in the order of the
graph's file.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.catalogue.installed_tables import load_builtin_table
from causal_tasks.data.catalogue.r_files import read_r_object

Paths = Sequence[Path]
Nodes = Sequence[str]

_SACHS_OBSERVATIONAL_ROWS = 853
# This maps each condition of the experiment to the protein or lipid that its reagent targets.
_SACHS_TARGETS = {
    "cd3_cd28": "",
    "icam2": "",
    "aktinhib": "Akt",
    "g0076": "PKC",
    "psitect": "PIP2",
    "u0126": "Mek",
    "ly": "PIP3",
    "pma": "PKC",
    "b2camp": "PKA",
}
# The gauges are in the order of the published columns. Their letters do not follow the direction of flow.
_DANUBE_GAUGES = (
    *("Donau_j", "Donau_d", "Donau_a", "Donau_i", "Donau_f", "Donau_b", "Donau_e", "Donau_h", "Donau_c", "Donau_g"),
    *("Iller_a", "Iller_b", "Inn_a", "Isar_a", "Isar_d", "Isar_f", "Isar_c", "Isar_b", "Isar_e"),
    *("Lech_b", "Lech_a", "Lech_c", "Naab_a", "Naab_b", "Regen_b", "Regen_a", "Regen_c"),
    *("Saalach_a", "Saalach_b", "Salzach_a", "Salzach_b"),
)
_PETSHOP_SERVICES = {
    "adoptions_database": "adoptions@services-database.us-west-2.rds.amazonaws.com_Database::SQL",
    "amazon_com": "amazon.com_remote",
    "cheap_code": "lambda_step_priceLessThan55",
    "cheap_function": "lambda_step_priceLessThan55_AWS::Lambda::Function",
    "cheap_lambda": "lambda_step_priceLessThan55_AWS::Lambda",
    "dear_code": "lambda_step_priceGreaterThan55",
    "dear_function": "lambda_step_priceGreaterThan55_AWS::Lambda::Function",
    "dear_lambda": "lambda_step_priceGreaterThan55_AWS::Lambda",
    "dynamodb": "DynamoDB_AWS::DynamoDB",
    "feature_flags": "Evidently_AWS::Evidently",
    "list": "petlistadoptions_AWS::ECS::Fargate",
    "list_balancer": "servi-lista.us-west-2.elb.amazonaws.com_remote",
    "list_client": "petlistadoptions_client",
    "notifications": "SimpleNotificationService_AWS::SimpleNotificationService",
    "params_a": "AWSSimpleSystemsManagement_AWS::AWSSimpleSystemsManagement",
    "params_b": "SSM_AWS::SSM",
    "params_c": "SimpleSystemsManagement_AWS::SimpleSystemsManagement",
    "payment": "payforadoption_AWS::ECS::Container",
    "pet_table": "petInfo_AWS::DynamoDB::Table",
    "postgres_query": "PGSQL Query_remote",
    "queue": "https://sqs.us-west-2.amazonaws.com/Services-sqspetadoption_AWS::SQS::Queue",
    "read_code": "lambda_step_readDDB",
    "read_function": "lambda_step_readDDB_AWS::Lambda::Function",
    "read_lambda": "lambda_step_readDDB_AWS::Lambda",
    "search": "PetSearch_AWS::ECS::Fargate",
    "search_balancer_a": "Servi-searc.us-west-2.elb.amazonaws.com_remote",
    "search_balancer_b": "servi-searc.us-west-2.elb.amazonaws.com_remote",
    "search_client": "PetSearch_client",
    "site_balancer": "servi-petsi.us-west-2.elb.amazonaws.com_remote",
    "state_machine": "AWS::StepFunctions::StateMachine",
    "status_function": "lambdastatusupdater_AWS::Lambda::Function",
    "status_gateway": "PetAdoptionStatusUpdater/prod_AWS::ApiGateway::Stage",
    "status_lambda": "lambdastatusupdater_AWS::Lambda",
    "website": "PetSite",
    "www_amazon_com": "www.amazon.com_remote",
}
_DAIRY_FIRST_MONTH = "2008-09"


def _read_csv(path: Path, separator: str = ",") -> pd.DataFrame:
    return pd.read_csv(path, sep=separator, float_precision="round_trip")


def _keep_as_published(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    return _read_csv(paths[0])


def _select_complete_rows(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    return _read_csv(paths[0])[list(nodes)].dropna()


def _select_from_r(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    return pd.DataFrame(read_r_object(paths[0])[list(nodes)])


def _rename_in_order(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    return _read_csv(paths[0]).set_axis(list(nodes), axis=1)


def _convert_sachs(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Keep the first condition, in which no reagent was added."""
    return _read_csv(paths[0], "\t").set_axis(list(nodes), axis=1).head(_SACHS_OBSERVATIONAL_ROWS)


def _convert_sachs_interventions(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Take the values from the first file and the conditions from the second, whose values are transformed."""
    table = _read_csv(paths[0], "\t").set_axis(list(nodes), axis=1)
    flags = _read_csv(paths[1], "\t")
    # The general stimulus, cd3_cd28, is flagged beside most reagents, so it is looked for last.
    table["condition"] = flags[list(reversed(_SACHS_TARGETS))].idxmax(axis=1)
    table["intervened"] = table["condition"].map(_SACHS_TARGETS)
    return table


def _convert_sangiovese(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Recover the rows from the published model, as each node's fitted values plus its residuals."""
    model = read_r_object(paths[0])
    child = model["SproutN"]
    columns = {"Treatment": child["dlevels"]["Treatment"][child["configs"].codes]}
    for node in nodes:
        if node not in columns:
            columns[node] = np.asarray(model[node]["fitted.values"]) + np.asarray(model[node]["residuals"])
    return pd.DataFrame(columns)


def _convert_stockholm(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    table = _read_csv(paths[0]).rename(columns=str.lower)
    return table.rename(columns={"upstream_stop_delay": "preceding_stop_delay"})[list(nodes)]


def _convert_danube(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    floods = np.asarray(read_r_object(paths[0])["data_clustered"])
    return pd.DataFrame(floods, columns=list(_DANUBE_GAUGES))[list(nodes)]


def _convert_storm(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    return _read_csv(paths[0]).rename(columns={"Unnamed: 0": "timestamp"})


def _convert_dairy(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Keep the months from September 2008 that have all three prices."""
    prices = {path.stem.lower(): _read_csv(path).set_index("Date")["Values"] for path in paths}
    table = pd.DataFrame(prices).dropna().rename_axis("date").reset_index()
    return table[table["date"] >= _DAIRY_FIRST_MONTH]


def _convert_petshop(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Keep the mean latency of the services that were seen in 90% of the steps, and interpolate their gaps."""
    metrics = pd.read_csv(paths[0], header=[0, 1, 2], index_col=0, float_precision="round_trip")
    table = pd.DataFrame({node: metrics[_PETSHOP_SERVICES[node], "latency", "Average"] for node in nodes})
    table.index = table.index.astype(int)
    return table.interpolate(limit_direction="both").rename_axis("timestamp").reset_index()


def _convert_uk_covid(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Reverse the rows, which have no dates and run from the newest day to the oldest."""
    table = _read_csv(paths[0])[list(nodes)].iloc[::-1]
    return table.reset_index(drop=True).rename_axis("day").reset_index()


def _convert_irma(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    table = pd.concat([read_r_object(path).to_pandas() for path in paths])
    return pd.DataFrame(table.rename(columns={"CBF": "CBF1"})[list(nodes)])


def _convert_lake(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Take logarithms of the abundances, and keep the months from the first complete one to the last."""
    published = read_r_object(paths[0])
    table = published[list(nodes)].copy()
    species = [node for node in nodes if node != "Temp"]
    table[species] = np.log(table[species].where(table[species] > 0))
    months = [f"{year}-{month:02d}" for year, month in zip(published["Year"], published["Month"], strict=True)]
    table.insert(0, "month", months)
    complete = table.dropna().index
    return pd.DataFrame(table.loc[complete[0] : complete[-1]])


def _convert_theme_park(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    """Keep one row for each day: the hour from 9 to 10."""
    hours = read_r_object(paths[0])
    return pd.DataFrame(hours[hours["wait_hour"] == 9][list(nodes)].dropna())


def _convert_diabetes(paths: Paths, nodes: Nodes) -> pd.DataFrame:
    return load_builtin_table("diabetes")


class TableConversion(NamedTuple):
    """A `TableConversion` holds the function that makes a table, and the significant digits to keep (None for all).

    Rounding hides the last digits of logarithms and sums, which may differ between machines and would change the keys
    of trials.
    """

    convert: Callable[[Paths, Nodes], pd.DataFrame]
    digits: int | None = 8


TABLE_CONVERSIONS = {
    "arctic_sea_ice": TableConversion(_rename_in_order, digits=None),
    "auto_mpg": TableConversion(_keep_as_published),
    "concrete_strength": TableConversion(_select_complete_rows),
    "crop_insurance_trial": TableConversion(_select_complete_rows),
    "dairy_prices": TableConversion(_convert_dairy),
    "danube_floods": TableConversion(_convert_danube),
    "diabetes": TableConversion(_convert_diabetes, digits=None),
    "hiv_incentive_trial": TableConversion(_select_complete_rows),
    "irma_yeast": TableConversion(_convert_irma),
    "it_message_queue": TableConversion(_keep_as_published),
    "it_storm_ingestion": TableConversion(_convert_storm),
    "it_web_server": TableConversion(_keep_as_published),
    "job_search_trial": TableConversion(_select_from_r),
    "job_training_trial": TableConversion(_select_complete_rows),
    "keeley_fire_plants": TableConversion(_select_from_r, digits=10),
    "lake_washington": TableConversion(_convert_lake),
    "petshop_latency": TableConversion(_convert_petshop),
    "sachs": TableConversion(_convert_sachs),
    "sachs_interventions": TableConversion(_convert_sachs_interventions),
    "sangiovese": TableConversion(_convert_sangiovese, digits=10),
    "sweden_transport_real5": TableConversion(_convert_stockholm, digits=None),
    "sweden_transport_real5_stop10261": TableConversion(_convert_stockholm, digits=None),
    "theme_park_waits": TableConversion(_convert_theme_park),
    "uk_covid": TableConversion(_convert_uk_covid),
}


def convert_pairs(paths: Paths, edges: Sequence[tuple[str, str]]) -> dict[str, pd.DataFrame]:
    """Return the Tuebingen pairs as tables of two columns, by names such as `p005`.

    Args:
        paths: The file that says which column of each pair is the cause, and then the pairs' own files.
        edges: Each pair's (cause, effect), under names such as `p005_a` that do not tell which is which.
    """
    metadata = pd.read_csv(paths[0], sep=r"\s+", header=None, index_col=0)
    files = {int(path.name.split(".")[1]): path for path in paths[1:]}
    tables = {}
    for cause, effect in edges:
        pair = cause.partition("_")[0]
        number = int(pair.removeprefix("p"))
        cause_column = metadata.loc[number, 1]
        effect_column = metadata.loc[number, 3]
        names = {f"C{cause_column}": cause, f"C{effect_column}": effect}
        tables[pair] = _read_csv(files[number], "\t").rename(columns=names)[sorted((cause, effect))]
    return tables
