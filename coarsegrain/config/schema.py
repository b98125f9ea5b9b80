"""The JSON Schema of a config, derived from the installed components."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from coarsegrain.config.help import option_help
from coarsegrain.config.model import Config
from coarsegrain.core.registry import HOOKS, components


class _Generator(GenerateJsonSchema):
    """pydantic's generator, taught what a config may hold beyond JSON's types, and where the help is."""

    ignored_warning_kinds = {"non-serializable-default", "skipped-choice"}

    def complex_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["number", "string"]}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def model_schema(self, schema: Any) -> dict[str, Any]:
        described, meanings = super().model_schema(schema), option_help(schema["cls"])
        for option in meanings.keys() & described.get("properties", {}):
            described["properties"][option]["description"] = meanings[option]
        return described

    def list_schema(self, schema: Any) -> dict[str, Any]:
        listed = super().list_schema(schema)
        return {"anyOf": [listed, listed.get("items", {})]}  # options take one item for a list of one


def json_schema() -> dict[str, Any]:
    """The schema, for an editor to complete and check configs with.

    pydantic sees only each stage's base class in `Config`. Its definition is replaced by a choice among the
    stage's components, each as a mapping with `method` or, if it needs no option, as its bare name.
    """
    offered = {stage: components(stage) for stage in HOOKS}
    bases = {  # the class that declares a stage
        stage: next(base for base in classes[0].__mro__ if "stage" in vars(base))
        for stage, classes in offered.items()
    }
    models = [Config, *bases.values(), *(each for classes in offered.values() for each in classes)]
    references, schema = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_Generator
    )
    definitions = schema["$defs"]

    def key(model: type) -> str:
        return references[model, "validation"]["$ref"].rpartition("/")[2]

    for stage, classes in offered.items():
        choices = []
        for component in classes:
            definition = definitions[key(component)]
            definition["properties"] = {
                "method": {"const": component.name},
                **definition.get("properties", {}),
            }
            choices.append(references[component, "validation"])
            if not definition.get("required"):
                choices.append({"const": component.name, "description": definition.get("description", "")})
        definitions[key(bases[stage])] = {"anyOf": choices}
    root = definitions.pop(key(Config))
    root["properties"]["load"]["anyOf"] = [
        {"type": "string"},
        {"$ref": root["properties"]["load"].pop("$ref")},
    ]
    return {"$schema": _Generator.schema_dialect, **root, "title": "coarsegrain config", "$defs": definitions}
