"""Settings: defaults, then a script's, workqueue.yaml, .env, the environment, and flags."""

import io
import logging
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
)

from workqueue.errors import SetupError
from workqueue.model.fields import QueueName
from workqueue.model.jsontext import MIB
from workqueue.model.text import one_line
from workqueue.model.validation import AnyCase, AsNumber, InputModel, Seconds, explain, matching

logger = logging.getLogger("workqueue")

CONFIG_FILES = (Path("workqueue.yaml"), Path("workqueue.yml"))
ENV_FILE = Path(".env")
DEFAULT_WEIGHTS = {"critical": 10, "high": 5, "default": 3, "low": 1}
DAY = 24 * 3600

_FIRST_WORD = re.compile(r"\s*(?:(?:EXPORT|SET)\s+)?(\w+)")
_NEVER_QUOTED = ("redis_url", "api_token", "public_url")
_UNPREFIXED = ("redis_url", "port_producer", "port_worker")
_HOST = re.compile(
    r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%\w+)?", re.ASCII
)
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~-]+)*", re.ASCII)


def _none_if_off(value: Any) -> Any:
    return None if str(value).lower() in ("off", "none", "false", "no", "0") else value


def _as_weights(value: Any) -> Any:
    if isinstance(value, str):
        value = value.split(",")
    if isinstance(value, list | tuple):
        pairs = (str(item).partition(":") for item in value if str(item).strip())
        value = {name.strip(): weight.strip() for name, _, weight in pairs}
    if not isinstance(value, dict):
        return value
    return {
        name: DEFAULT_WEIGHTS.get(str(name).lower(), 1) if weight in ("", None) else weight
        for name, weight in value.items()
    }


def _has_a_unit(size: ByteSize) -> ByteSize:
    if size < 10 * MIB:
        raise ValueError("must be a size with its unit, such as 500MB, and 10MiB at least")
    return size


def _fits_a_header(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[ -~]+", token.get_secret_value()):
        raise ValueError("must be printable ASCII, since it travels in a header")
    return token


def _as_public_url(text: str) -> str:
    """As a browser spells it. The message does not quote it, since it may hold a password."""
    with suppress(ValidationError):
        if _PUBLIC_URL.fullmatch(url := str(HttpUrl(text)).removesuffix("/")):
            return url
    raise ValueError("must be like https://example.com/jobs, its path of letters, digits and _.~-")


OrOff = BeforeValidator(_none_if_off)
Port = Annotated[int, Field(ge=1, le=65535), AsNumber]
Count = Annotated[int, Field(ge=1, le=10_000), AsNumber]
Weights = Annotated[
    dict[QueueName, Count], Field(min_length=1, max_length=200), BeforeValidator(_as_weights)
]
Namespace = Annotated[
    str,
    AfterValidator(
        matching(re.compile(r"[\w.:-]{1,100}", re.ASCII).fullmatch, "must be letters, digits, _.:-")
    ),
]
Memory = Annotated[ByteSize, AfterValidator(_has_a_unit)]
Host = Annotated[
    str,
    AfterValidator(lambda host: host.removeprefix("[").removesuffix("]")),
    AfterValidator(matching(_HOST.fullmatch, "must be an IP address or a host name, with no port")),
]


class Settings(InputModel):
    """docs/reference/settings.md says what each one does."""

    redis_url: SecretStr = SecretStr("redis://localhost:6379/0")
    redis_ca_file: FilePath | None = None
    redis_tls_verify: bool = True
    namespace: Namespace = "task_queue"
    replica_wait: Annotated[Seconds, Field(le=60)] = 2
    allow_eviction: bool = False

    host: Host = "127.0.0.1"
    port_producer: Port = 8080
    port_worker: Annotated[Port | None, OrOff] = 8081
    api_token: Annotated[SecretStr, AfterValidator(_fits_a_header)] | None = None
    public_url: Annotated[str, AfterValidator(_as_public_url)] | None = None
    http_processes: Count = min(os.cpu_count() or 1, 4)
    read_only: bool = False

    queues: Weights | None = None
    strict_queues: bool = False
    concurrency: Count = 3
    async_concurrency: Count = 100
    child_processes: Count = min(os.cpu_count() or 1, 8)
    burst_tasks: Annotated[int, Field(ge=0), AsNumber] | None = None
    burst_awaits_delayed: bool = False
    max_tasks: Annotated[Annotated[int, Field(ge=1), AsNumber] | None, OrOff] = None
    max_memory: Annotated[Memory | None, OrOff] = None
    grace: Seconds = 25
    lease: Annotated[Seconds, Field(ge=1)] = 60
    log_file: Annotated[str | None, OrOff] = "logs.txt"
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    task_logs: bool = False

    keep_completed: Seconds = DAY
    keep_failed: Seconds = 30 * DAY
    completed_bytes: ByteSize = ByteSize(128 * MIB)
    failed_bytes: ByteSize = ByteSize(128 * MIB)
    unread_bytes: ByteSize = ByteSize(1024 * MIB)


def variable_name(field: str) -> str:
    return field.upper() if field in _UNPREFIXED else f"WORKQUEUE_{field.upper()}"


def is_setting(variable: str) -> bool:
    return variable.upper() in map(variable_name, Settings.model_fields)


def warn_of_near_misses(variables: Iterable[str]) -> None:
    """Of those that look like a misspelt setting."""
    prefix = variable_name("")
    for variable in variables:
        if variable.upper().startswith(prefix) and not is_setting(variable):
            field = variable[len(prefix) :].lower()
            for close in get_close_matches(field, Settings.model_fields, n=1, cutoff=0.85):
                names = one_line(variable), variable_name(close)
                logger.warning("%s is not a setting; did you mean %s?", *names)


def load_settings(
    config: Path | None, defaults: Mapping[str, Any], source_of_overrides: str, /, **overrides: Any
) -> Settings:
    config = config or next(filter(Path.exists, CONFIG_FILES), None)
    given: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for source, values in (
        ("the script", defaults),
        (str(config), _from_yaml(config) if config else {}),
        (str(ENV_FILE), _from_variables(read_env_file())),
        ("the environment", _from_variables(os.environ)),
        (source_of_overrides, overrides),
    ):
        for field, value in values.items():
            value = value.strip() if isinstance(value, str) else value
            if value is not None and value != "":
                given[field] = value
                origins[field] = source

    def name_with_origin(location: str) -> str:
        field, *rest = re.split(r"(?=[.[])", location.removesuffix(".[key]"), maxsplit=1)
        return f"{variable_name(field)}{''.join(rest)} (from {origins[field]})"

    for field, value in given.items():
        # Such as two lines run together. Any later message would quote it, password and all.
        if field not in _NEVER_QUOTED and "://" in str(value):
            raise SetupError(f"bad setting: {name_with_origin(field)} must not hold a URL")

    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise SetupError(f"bad setting: {explain(error, name_with_origin)}") from None


def read_env_file() -> Mapping[str, str | None]:
    try:
        text = ENV_FILE.read_text(encoding="utf-8-sig")
    except FileNotFoundError, IsADirectoryError:  # a virtual environment is often called .env
        return {}
    except OSError as error:
        raise SetupError(f"cannot read {ENV_FILE}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"cannot read {ENV_FILE}: save it as UTF-8") from None
    _refuse_unreadable_settings(text)
    return dotenv_values(stream=io.StringIO(text))


def _refuse_unreadable_settings(text: str) -> None:
    """python-dotenv passes over a line that it cannot parse, which would leave the default."""
    for line in parse_stream(io.StringIO(text)):
        name = _FIRST_WORD.match(line.original.string.upper())
        if line.error and name and is_setting(name[1]):
            rule = f"must be like {name[1]}=value, with any quotes closed"
            raise SetupError(f"bad setting: {name[1]} (from {ENV_FILE}) {rule}")


def _from_variables(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    by_name = {name.upper(): value for name, value in variables.items()}
    return {field: by_name.get(variable_name(field)) for field in Settings.model_fields}


class _TextLoader(yaml.BaseLoader):
    """Values stay text, as in .env. YAML's own guesses make 0123 into 83, and `no` into false."""

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in ("~", "null", "Null", "NULL")
        return "" if is_null else node.value


def _from_yaml(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _TextLoader) or {}
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The full message quotes the line, which may hold a password.
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = re.sub(r" '[^'<]{3,}'", "", error.problem or "")
        raise SetupError(f"{path} is not valid YAML{line}: {problem}") from None
    except yaml.YAMLError:
        raise SetupError(f"cannot read {path}: save it as UTF-8") from None
    if not isinstance(document, dict):
        raise SetupError(f"{path} must hold `name: value` lines")
    try:
        return Settings.tidy_names({_field_name(key): value for key, value in document.items()})
    except ValueError as error:
        raise SetupError(f"bad setting in {path}: {error}") from None


def _field_name(key: object) -> str:
    # What follows :// in a mistyped line may be a password.
    name = str(key).partition("://")[0]
    return name.lower().replace("-", "_").removeprefix("workqueue_")
