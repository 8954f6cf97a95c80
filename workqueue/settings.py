"""Settings: defaults, then workqueue.yaml, .env, the environment, and arguments or flags."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
)

from workqueue.errors import SetupError
from workqueue.jsontext import MIB
from workqueue.task import QueueName
from workqueue.validation import AsNumber, InputModel, Seconds, explain, matching

CONFIG_FILE = Path("workqueue.yaml")
ENV_FILE = Path(".env")
DEFAULT_WEIGHTS = {"critical": 10, "high": 5, "default": 3, "low": 1}
DAY = 24 * 3600

_UNPREFIXED = ("redis_url", "port_producer", "port_worker")


def _none_if_off(value: Any) -> Any:
    return None if str(value).lower() in ("off", "none", "false", "no", "0") else value


def _as_weights(value: Any) -> Any:
    if isinstance(value, str):
        value = value.split(",")
    if not isinstance(value, list | tuple):
        return value
    pairs = (str(item).partition(":") for item in value if str(item).strip())
    return {
        name.strip(): weight.strip() or DEFAULT_WEIGHTS.get(name.strip().lower(), 1)
        for name, _, weight in pairs
    }


def _as_secret_text(value: Any) -> Any:
    return value if isinstance(value, SecretStr) else str(value).strip()


Port = Annotated[int, Field(ge=1, le=65535), AsNumber]
Count = Annotated[int, Field(ge=1, le=10_000), AsNumber]
Secret = Annotated[SecretStr, BeforeValidator(_as_secret_text)]
Weights = Annotated[
    dict[QueueName, Count], Field(min_length=1, max_length=200), BeforeValidator(_as_weights)
]
Namespace = Annotated[
    str,
    AfterValidator(
        matching(re.compile(r"[\w.:-]{1,100}", re.ASCII).fullmatch, "must be letters, digits, _.:-")
    ),
]


class Settings(InputModel):
    """docs/settings.md says what each one does."""

    redis_url: Secret = SecretStr("redis://localhost:6379/0")
    redis_ca_file: FilePath | None = None
    redis_tls_verify: bool = True
    namespace: Namespace = "task_queue"
    replica_wait: Annotated[Seconds, Field(le=60)] = 2
    allow_eviction: bool = False

    host: str = "127.0.0.1"
    port_producer: Port = 8080
    port_worker: Annotated[Port | None, BeforeValidator(_none_if_off)] = 8081
    api_token: Secret | None = None
    http_processes: Count = min(os.cpu_count() or 1, 4)
    read_only: bool = False

    queues: Weights | None = None
    strict_queues: bool = False
    concurrency: Count = 3
    async_concurrency: Count = 100
    child_processes: Count = min(os.cpu_count() or 1, 8)
    grace: Seconds = 25
    lease: Annotated[Seconds, Field(ge=1)] = 60
    log_file: Annotated[str | None, BeforeValidator(_none_if_off)] = "logs.txt"

    keep_completed: Seconds = DAY
    keep_failed: Seconds = 30 * DAY
    completed_bytes: ByteSize = ByteSize(128 * MIB)
    failed_bytes: ByteSize = ByteSize(128 * MIB)


def variable_name(field: str) -> str:
    return field.upper() if field in _UNPREFIXED else f"WORKQUEUE_{field.upper()}"


def is_setting(variable: str) -> bool:
    return variable.upper() in map(variable_name, Settings.model_fields)


def load_settings(config: Path | None = None, **overrides: Any) -> Settings:
    given: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for source, values in (
        (str(config or CONFIG_FILE), _from_yaml(config)),
        (str(ENV_FILE), _from_variables(read_env_file())),
        ("the environment", _from_variables(os.environ)),
        ("the arguments", overrides),
    ):
        for field, value in values.items():
            if value is not None and value != "":
                given[field] = value
                origins[field] = source

    def name_with_origin(place: str) -> str:
        field, dot, rest = place.partition(".")
        return field and f"{variable_name(field)}{dot}{rest} (from {origins[field]})"

    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise SetupError(f"bad setting: {explain(error, name_with_origin)}") from None


def read_env_file() -> Mapping[str, str | None]:
    try:
        return dotenv_values(ENV_FILE, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"cannot read {ENV_FILE}, which must be UTF-8 text: {error}") from None


def _from_variables(variables: Mapping[str, str | None]) -> dict[str, str]:
    by_name = {name.upper(): (value or "").strip() for name, value in variables.items()}
    return {field: by_name.get(variable_name(field), "") for field in Settings.model_fields}


def _from_yaml(config: Path | None) -> dict[str, Any]:
    path = config or CONFIG_FILE
    if config is None and not path.exists():
        return {}
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The full message quotes the line, which may hold a password.
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SetupError(f"{path} is not valid YAML{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise SetupError(f"cannot read {path}, which must be UTF-8 text") from None
    if not isinstance(document, dict):
        raise SetupError(f"{path} must hold `name: value` lines")
    try:
        return Settings.tidy_names({_field_name(key): value for key, value in document.items()})
    except ValueError as error:
        raise SetupError(f"bad setting in {path}: {error}") from None


def _field_name(key: object) -> str:
    return str(key).lower().replace("-", "_").removeprefix("workqueue_")
