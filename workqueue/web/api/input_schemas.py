"""JSON Schemas that say what the API accepts, such as "3" for 3 and null for a field left out.

JSON Schema cannot say these. The API is stricter than the document in that:
- depends_on must name tasks that are kept, and form no cycle;
- `id` and the Idempotency-Key header must agree;
- cron, tz and cursor must be ones that can be read;
- producer.py's check_task may refuse any task;
- a number given as text must be in the same range as a number;
- bodies are bounded in bytes and depth, and a number given as a name in digits.
It is more lenient in that field names may be in any letter case, run_at may lack its seconds or
its T, and a handler's annotations convert its arguments as pydantic does.
"""

from copy import deepcopy
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.task import TaskSpec
from workqueue.model.validation import any_case

Schema = dict[str, Any]

_NULL = {"type": "null"}
_NUMERAL = {"type": "string", "pattern": r"^ *[0-9]+(\.[0-9]+)? *$"}
_TRUTH_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")


def _given(*fields: str) -> Schema:
    return {"required": list(fields), "properties": {field: {"not": _NULL} for field in fields}}


def _left_out(*fields: str) -> Schema:
    return {"properties": dict.fromkeys(fields, _NULL)}


# What the models' own validators ask of several fields at once.
_RULES: dict[type, Schema] = {
    TaskSpec: {"anyOf": [_left_out("delay"), _left_out("run_at")]},
    LimitSpec: {"anyOf": [_given("rate_limit"), _given("max_running")]},
    ScheduleSpec: {
        "oneOf": [_given("cron"), _given("every")],
        "allOf": [{"properties": {"task": _left_out("id", "run_at", "depends_on")}}],
    },
}


class AcceptedInput(GenerateJsonSchema):
    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return self._or_numeral(super().int_schema(schema))

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return self._or_numeral(super().float_schema(schema))

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        boolean = super().bool_schema(schema)
        if self.mode == "serialization":
            return boolean
        words = {"type": "string", "pattern": f"^(0|1|{any_case(_TRUTH_WORDS)})$"}
        return {"anyOf": [boolean, {"type": "integer", "minimum": 0, "maximum": 1}, words]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        field = super().default_schema(schema)
        if self.mode == "serialization" or _NULL in field.get("anyOf", ()):
            return field
        default = {"default": field.pop("default")} if "default" in field else {}
        return {**self.get_union_of_schemas([field, _NULL]), **default}

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        return {**super().model_schema(schema), **deepcopy(_RULES.get(schema["cls"], {}))}

    def _or_numeral(self, number: Schema) -> Schema:
        return number if self.mode == "serialization" else {"anyOf": [number, _NUMERAL]}


def query_schemas(model: type[BaseModel]) -> dict[str, Schema]:
    """In a query everything is text, and null cannot be said, so each has its plain type."""
    schemas = {}
    for name, field in model.model_json_schema()["properties"].items():
        while "anyOf" in field:
            first, *_ = field.pop("anyOf")
            field = {**first, **field}
        schemas[name] = {key: value for key, value in field.items() if value is not None}
    return schemas
