"""The JSON Schema of specs, for editors. It is made from the models that check them, and knows less than `plan`."""

import json
from typing import Any

from pydantic import TypeAdapter

from causal_tasks.data.catalogue.entries import list_entries
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.dscm.settings import Training
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.llm.retrieval import RetrievalSettings
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from sweeps.spec.data.datasets import RandomGraph, ScmEntry, SimulatedEntry, TableEntry, TablesEntry
from sweeps.spec.document import Settings
from sweeps.spec.prior_kinds import SOURCES
from sweeps.tasks.fit import FitEntry
from sweeps.tasks.memorisation import MemorisationEntry
from sweeps.tasks.resources import ResourcesEntry
from sweeps.tuning.design import Tune

Schema = dict[str, Any]
# YAML reads a name such as 2024 or `no` as something else, and a spec takes it as it was written.
_TEXT = {"type": ["string", "number", "boolean"]}
_PRIOR_KEY = {"type": [*_TEXT["type"], "null"], "description": "a key of `priors`"}
_PROMPT = {"type": ["string", "null"], "description": "a file of templates, or `default`"}
_MECHANISM = {"anyOf": [{"enum": ["linear", "mlp", "network"]}, {"type": "string", "pattern": ":"}]}
_SEEDS = {"type": ["integer", "array"], "minimum": 1, "items": {"type": "integer", "minimum": 0}}
_RANGE = {"low": {"type": "number"}, "high": {"type": "number"}, "log": {"type": "boolean"}, "step": {"type": "number"}}
_LITERAL = {"type": "object", "properties": {"value": {}}, "required": ["value"], "additionalProperties": False}
_LIST = {"$ref": "#/definitions/literal"}


def schema_text() -> str:
    definitions: Schema = {"literal": {**_LITERAL, "description": "one list, which is no axis of the grid"}}
    sections = {
        "datasets": _dataset(),
        "methods": _method(definitions),
        "fits": _fit(),
        "memorisation": _grid(_of(MemorisationEntry)),
    }
    named = {"priors": _prior(), "llms": _of(Llm)}
    definitions |= sections | named
    search = {"anyOf": [{"type": "array"}, {"type": "object", "properties": _RANGE, "additionalProperties": False}]}
    tune = _of(Tune, test_seeds=_SEEDS, test_datasets=_entries("datasets"), search={"additionalProperties": search})
    spec = _of(
        Settings,
        seeds={**_SEEDS, "description": "a count, or a list"},
        tune=tune,
        metrics={"type": ["string", "array"], "description": "check, effects, or `module:name` for your own"},
        **{name: _entries(name) for name in sections},
        **{name: {"type": "object", "additionalProperties": _one_or_more(name)} for name in named},
    )
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A causal-sweeps spec"}
    lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in definitions.items())
    # A line for each definition keeps the file short, and its changes readable.
    return json.dumps(head | spec | {"required": []})[:-1] + ', "definitions": {\n' + ",\n".join(lines) + "\n}}\n"


def _entries(name: str) -> Schema:
    return {"type": "array", "minItems": 1, "items": _one_or_more(name)}


def _one_or_more(name: str) -> Schema:
    one = {"$ref": f"#/definitions/{name}"}
    return {"if": {"type": "array"}, "then": {"items": one}, "else": one}


def _of(model: Any, **replaced: Schema) -> Schema:
    found = TypeAdapter(model).json_schema()
    plain: Schema = _plain(found, found.get("$defs", {}))
    return plain | {"properties": plain["properties"] | replaced, "additionalProperties": False}


def _plain(schema: Any, definitions: Schema) -> Any:
    """Without references, titles, or the docstrings of models."""
    if not isinstance(schema, dict):
        return [_plain(each, definitions) for each in schema] if isinstance(schema, list) else schema
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "properties" in schema:
        properties = {name: _plain(each, definitions) for name, each in schema["properties"].items()}
        return {
            "type": "object",
            "properties": properties,
            "required": schema.get("required", []),
            "additionalProperties": False,
        }
    found = {key: _plain(value, definitions) for key, value in schema.items() if key not in ("title", "format")}
    return found | _TEXT if found.get("type") == "string" and "enum" not in found else found


def _grid(entry: Schema) -> Schema:
    return entry | {"properties": {name: _axis(each) for name, each in entry["properties"].items()}}


def _axis(schema: Schema) -> Schema:
    """A value, a list of them, or one literal list."""
    notes = {key: schema[key] for key in ("description", "default") if schema.get(key) is not None}
    choices = [
        {key: value for key, value in each.items() if key not in notes} for each in schema.get("anyOf", [schema])
    ]
    choices = [_grid(each) if "properties" in each else each.get("items", each) for each in choices]
    one = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return notes | {"anyOf": [*choices, {"type": "array", "items": one}, _LIST]}


def _suggesting(names: Any, *others: Schema) -> Schema:
    return {"anyOf": [{"enum": list(names)}, _TEXT, *others]}


def _when(key: str, value: Schema, then: Schema) -> Schema:
    return {"if": {"properties": {key: value}, "required": [key]}, "then": then}


def _dataset() -> Schema:
    tables = [name for name, entry in list_entries().items() if entry.kind == "table"]
    table = _grid(
        _of(TableEntry, table=_suggesting(tables), graph=_suggesting(list_builtin_graphs(), {"type": "null"}))
    )
    scm = _grid(_of(ScmEntry, scm={"enum": list(SCMS)}))
    simulated = _grid(
        _of(
            SimulatedEntry,
            graph=_suggesting(list_builtin_graphs(), _of(RandomGraph)),
            simulate=_of(Simulation, mechanism=_MECHANISM, options={"type": "object"}),
        )
    )
    kinds = simulated
    for key, kind in (("scm", scm), ("table", table), ("tables", _grid(_of(TablesEntry)))):
        kinds = _when(key, {}, kind) | {"else": kinds}
    return {"type": "object", "properties": {"table": {}, "tables": {}, "scm": {}}} | kinds


def _prior() -> Schema:
    retrieval = {"anyOf": [_retrieval(), {"type": "null"}]}
    cases = [
        _when("source", {"const": name}, _grid(_of(model, **({"retrieval": retrieval} if name == "llm" else {}))))
        for name, model in SOURCES.items()
    ]
    rates = {"anyOf": [{"required": ["precision", "recall"]}, {"required": ["accuracy"]}]}
    cases.append(_when("source", {"const": "simulated_expert"}, rates))
    return {
        "type": "object",
        "properties": {"source": _axis({"enum": list(SOURCES)})},
        "required": ["source"],
        "allOf": cases,
    }


def _retrieval() -> Schema:
    return _of(RetrievalSettings, embedder={"type": ["string", "object"]})


def _method(definitions: Schema) -> Schema:
    definitions["resources"], cases = _axis(_of(ResourcesEntry)), []
    for name in BUILTIN_METHODS:
        method = find_method(name)
        own: Schema = {"prior": _PRIOR_KEY} if method.prior != "none" or "constraints" in method.handles else {}
        if method.waits:
            own |= {"llm": _TEXT, "retrieval": {"anyOf": [_retrieval(), {"type": "null"}]}, "training": _of(Training)}
        own |= {"prompt": _PROMPT} if method.takes_prompt else {}
        entry = _grid(_of(method.parameters, label=_TEXT, **own))
        entry["properties"] |= {"method": {"description": (method.run.__doc__ or "").splitlines()[0]}}
        entry["properties"] |= {"resources": {"$ref": "#/definitions/resources"}}
        definitions[f"method.{name}"] = entry
        cases.append(_when("method", {"const": name}, {"$ref": f"#/definitions/method.{name}"}))
    names = _axis({"anyOf": [{"enum": list(BUILTIN_METHODS)}, {"type": "string", "pattern": ":"}]})
    return {"type": "object", "properties": {"method": names}, "required": ["method"], "allOf": cases}


def _fit() -> Schema:
    entry = _grid(_of(FitEntry, **_of(Training)["properties"]))
    return entry | {"properties": entry["properties"] | {"edges": {}, "nodes": {}}}
