"""This module builds the JSON Schema of specs, for editors.

The schema is derived from the pydantic models that validate a spec. It catches fewer mistakes than `plan` does.
"""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from causal_tasks.data.catalogue.entries import list_entries
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.data.simulation.settings import BUILTIN_MECHANISMS, Simulation
from causal_tasks.dscm.settings import Training
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.llm.retrieval import RetrievalSettings
from causal_tasks.llm.settings import Llm
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from causal_tasks.plug_ins.command_line import RUN_KEY
from sweeps.spec.data.entries import RandomGraph, ScmEntry, SimulatedEntry, TableEntry, TablesEntry
from sweeps.spec.document import Settings
from sweeps.spec.prior_kinds import PRIOR_KINDS
from sweeps.tasks.discovery.resources import ResourcesEntry
from sweeps.tasks.fit.planning import FitEntry
from sweeps.tasks.memorisation import MemorisationEntry
from sweeps.tuning.design import TuneSettings

Schema = dict[str, Any]

# YAML reads a name such as 2024 or `no` as a number or a boolean, but a spec takes it as it was written.
_TEXT = {"type": ["string", "number", "boolean"]}
_PLUG_IN_NAME = {"type": "string", "pattern": ":"}
_PRIOR_KEY = {"type": [*_TEXT["type"], "null"], "description": "Give a key of `priors`."}
_PROMPT = {"type": ["string", "null"], "description": "Give a file of templates, or `default`."}
_MECHANISM = {"anyOf": [{"enum": list(BUILTIN_MECHANISMS)}, _PLUG_IN_NAME]}
_SEEDS = {"type": ["integer", "array"], "minimum": 1, "items": {"type": "integer", "minimum": 0}}
_METRICS = {"type": ["string", "array"], "description": "Give `check`, `effects`, or `module:name` for your own."}
_ONLY = {"description": "Give the names of the data sets that this method meets."}
_EXTENDS = {**_TEXT, "description": "Give the spec file or the preset to start from."}
_EXCLUDE = {
    "type": ["array", "null"],
    "items": {"type": "object", "minProperties": 1},
    "description": "Each entry maps result columns to the values whose trials are left out.",
}
_RANGE = {
    "type": "object",
    "properties": {
        "low": {"type": "number"},
        "high": {"type": "number"},
        "log": {"type": "boolean"},
        "step": {"type": "number"},
    },
    "additionalProperties": False,
}
_LITERAL = {
    "type": "object",
    "properties": {"value": {}},
    "required": ["value"],
    "additionalProperties": False,
    "description": "This list is taken as one value, and not as an axis of the grid.",
}


def format_spec_schema() -> str:
    """Return the schema as JSON. Each definition takes one line, which keeps the file short and its diffs readable."""
    list_sections = {
        "datasets": _build_dataset_schema(),
        "methods": _build_method_choice(),
        "fits": _build_fit_schema(),
        "memorisation": _allow_grid(_build_model_schema(MemorisationEntry)),
    }
    named_sections = {"priors": _build_prior_schema(), "llms": _build_model_schema(Llm)}
    definitions = {
        "literal": _LITERAL,
        "resources": _allow_axis(_build_model_schema(ResourcesEntry)),
        **{f"method.{name}": _build_method_schema(name) for name in BUILTIN_METHODS},
        **list_sections,
        **named_sections,
    }
    root = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A causal-sweeps spec",
        **_build_root_schema(list_sections, named_sections),
        "required": [],
    }
    opening = json.dumps(root).removesuffix("}")
    lines = [f" {json.dumps(name)}: {json.dumps(definition)}" for name, definition in definitions.items()]
    return opening + ', "definitions": {\n' + ",\n".join(lines) + "\n}}\n"


def _build_root_schema(list_sections: Iterable[str], named_sections: Iterable[str]) -> Schema:
    """Return the schema of a spec's top level, whose sections hold a list of entries or entries by name."""
    tune = _build_model_schema(
        TuneSettings,
        test_seeds=_SEEDS,
        test_datasets=_build_entry_list("datasets"),
        search={"additionalProperties": {"anyOf": [{"type": "array"}, _RANGE]}},
    )
    # A spec that extends another may leave a required key to its base, and removes what it inherits with null.
    tune |= {"type": ["object", "null"], "required": []}
    return _build_model_schema(
        Settings,
        extends=_EXTENDS,
        exclude=_EXCLUDE,
        seeds={**_SEEDS, "description": "Give the number of seeds, or a list of them."},
        tune=tune,
        metrics=_METRICS,
        **{name: _build_entry_list(name) | {"type": ["array", "null"]} for name in list_sections},
        **{name: _build_named_entries(name) for name in named_sections},
    )


def _build_dataset_schema() -> Schema:
    """Return the schema of a data set, whose kind depends on which of `tables`, `table` and `scm` it has."""
    table_names = [name for name, entry in list_entries().items() if entry.kind == "table"]
    graph_names = list_builtin_graphs()
    table = _build_model_schema(
        TableEntry, table=_suggest_names(table_names), graph=_suggest_names(graph_names, {"type": "null"})
    )
    scm = _build_model_schema(ScmEntry, scm={"enum": list(SCMS)})
    simulated = _build_model_schema(
        SimulatedEntry,
        graph=_suggest_names(graph_names, _build_model_schema(RandomGraph)),
        simulate=_build_model_schema(Simulation, mechanism=_MECHANISM, options={"type": "object"}),
    )
    # The chain of conditions is built from its last `else` outwards.
    choice = _allow_grid(simulated)
    for key, schema in (("scm", scm), ("table", table), ("tables", _build_model_schema(TablesEntry))):
        choice = _build_condition(key, {}, then=_allow_grid(schema)) | {"else": choice}
    return {"type": "object", "properties": {"table": {}, "tables": {}, "scm": {}}} | choice


def _build_prior_schema() -> Schema:
    cases = []
    for source, model in PRIOR_KINDS.items():
        overrides = {"retrieval": _build_retrieval_schema()} if source == "llm" else {}
        schema = _allow_grid(_build_model_schema(model, **overrides))
        cases.append(_build_condition("source", {"const": source}, then=schema))
    error_rates = {"anyOf": [{"required": ["precision", "recall"]}, {"required": ["accuracy"]}]}
    cases.append(_build_condition("source", {"const": "simulated_expert"}, then=error_rates))
    sources = _allow_axis({"enum": list(PRIOR_KINDS)})
    return {"type": "object", "properties": {"source": sources}, "required": ["source"], "allOf": cases}


def _build_retrieval_schema() -> Schema:
    retrieval = _build_model_schema(RetrievalSettings, embedder={"type": ["string", "object"]})
    return {"anyOf": [retrieval, {"type": "null"}]}


def _build_method_choice() -> Schema:
    """Return the schema of an entry of `methods`, which refers to the definition of the method that it names."""
    names = _allow_axis({"anyOf": [{"enum": list(BUILTIN_METHODS)}, _PLUG_IN_NAME]})
    cases = [_build_condition("method", {"const": name}, then=_refer_to(f"method.{name}")) for name in BUILTIN_METHODS]
    return {"type": "object", "properties": {"method": names}, "required": ["method"], "allOf": cases}


def _build_method_schema(name: str) -> Schema:
    """Return the schema of a built-in method's parameters, with the keys that a spec adds to them."""
    method = find_method(name)
    spec_keys: dict[str, Schema] = {"label": _TEXT}
    if method.prior != "none" or "constraints" in method.handles:
        spec_keys["prior"] = _PRIOR_KEY
    if method.waits:
        spec_keys["llm"] = _TEXT
        spec_keys["retrieval"] = _build_retrieval_schema()
        spec_keys["training"] = _build_model_schema(Training)
    if method.takes_prompt:
        spec_keys["prompt"] = _PROMPT
    schema = _allow_grid(_build_model_schema(method.parameters, **spec_keys))
    schema["properties"]["method"] = {"description": (method.run.__doc__ or "").splitlines()[0]}
    schema["properties"]["resources"] = _refer_to("resources")
    schema["properties"]["only"] = _allow_axis(_TEXT | _ONLY)
    if method.parameters.model_config.get("extra") == "allow":
        # The further keys are a program's own parameters, and its command may be a list of words.
        schema["additionalProperties"] = True
        schema["properties"][RUN_KEY] = {"description": method.parameters.model_fields[RUN_KEY].description}
    return schema


def _build_fit_schema() -> Schema:
    training_keys = _build_model_schema(Training)["properties"]
    schema = _allow_grid(_build_model_schema(FitEntry, **training_keys))
    # These two keys are never axes of the grid, and are left unchecked.
    schema["properties"].update(edges={}, nodes={})
    return schema


def _build_model_schema(model: Any, **overrides: Schema) -> Schema:
    """Return the schema of a pydantic model or a dataclass, with `overrides` replacing or adding properties."""
    generated = TypeAdapter(model).json_schema()
    schema: Schema = _simplify(generated, generated.get("$defs", {}))
    return schema | {"properties": schema["properties"] | overrides, "additionalProperties": False}


def _simplify(schema: Any, definitions: Schema) -> Any:
    """Return part of a generated schema with its references resolved, and without titles or models' docstrings."""
    if isinstance(schema, list):
        return [_simplify(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _simplify(definitions[name], definitions)
    if "properties" in schema:
        return {
            "type": "object",
            "properties": {name: _simplify(value, definitions) for name, value in schema["properties"].items()},
            "required": schema.get("required", []),
            "additionalProperties": False,
        }
    simplified = {key: _simplify(value, definitions) for key, value in schema.items() if key not in ("title", "format")}
    if simplified.get("type") == "string" and "enum" not in simplified:
        return simplified | _TEXT
    return simplified


def _allow_grid(schema: Schema) -> Schema:
    """Return an object's schema in which every property may be an axis of the grid."""
    return schema | {"properties": {name: _allow_axis(value) for name, value in schema["properties"].items()}}


def _allow_axis(schema: Schema) -> Schema:
    """Return a schema that takes one value, a list of values as an axis of the grid, or one literal list."""
    annotations = {key: schema[key] for key in ("description", "default") if schema.get(key) is not None}
    choices = []
    for alternative in schema.get("anyOf", [schema]):
        choice = {key: value for key, value in alternative.items() if key not in annotations}
        if "properties" in choice:
            choices.append(_allow_grid(choice))
        else:
            choices.append(choice.get("items", choice))
    one_value = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return annotations | {"anyOf": [*choices, {"type": "array", "items": one_value}, _refer_to("literal")]}


def _build_entry_list(definition: str) -> Schema:
    return {"type": "array", "minItems": 1, "items": _allow_one_or_more(definition)}


def _build_named_entries(definition: str) -> Schema:
    entry = {"if": {"type": "null"}, "else": _allow_one_or_more(definition)}
    return {"type": ["object", "null"], "additionalProperties": entry}


def _allow_one_or_more(definition: str) -> Schema:
    entry = _refer_to(definition)
    return {"if": {"type": "array"}, "then": {"items": entry}, "else": entry}


def _suggest_names(names: Iterable[str], *alternatives: Schema) -> Schema:
    """Return a schema for which an editor offers `names`, but which also takes any text or one of `alternatives`."""
    return {"anyOf": [{"enum": list(names)}, _TEXT, *alternatives]}


def _build_condition(key: str, value: Schema, then: Schema) -> Schema:
    """Return a schema that applies `then` to an object whose `key` is present and matches `value`."""
    return {"if": {"properties": {key: value}, "required": [key]}, "then": then}


def _refer_to(definition: str) -> Schema:
    return {"$ref": f"#/definitions/{definition}"}
