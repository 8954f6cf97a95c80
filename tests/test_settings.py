"""Where settings come from, and what is said about a bad one."""

import re
from pathlib import Path

import pytest

from tests.support.project import ROOT
from workqueue import WorkQueue
from workqueue.errors import SetupError
from workqueue.settings import Settings, variable_name

ENV, YAML = ".env", "workqueue.yaml"


def settings_from(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return WorkQueue().settings


def test_each_source_overrides_those_before_it(monkeypatch):
    Path(YAML).write_text("grace: 1\nlease: 1\nconcurrency: 1\nkeep_failed: 1\n")
    Path(ENV).write_text("WORKQUEUE_LEASE=2\nWORKQUEUE_CONCURRENCY=2\nWORKQUEUE_KEEP_FAILED=2\n")
    monkeypatch.setenv("WORKQUEUE_CONCURRENCY", "3")
    monkeypatch.setenv("WORKQUEUE_KEEP_FAILED", "3")
    monkeypatch.setenv("WORKQUEUE_GRACE", "")

    got = WorkQueue(keep_failed=4).settings
    assert (got.grace, got.lease, got.concurrency, got.keep_failed) == (1, 2, 3, 4)
    assert got.port_producer == 8080


def test_flags_come_last_and_config_replaces_the_yaml_file(project):
    project.write(YAML, "misspelt: 1")
    project.write("other.yaml", "namespace: other\nqueues: from_file")

    flags = ("--config", "other.yaml", "--queues", "from_flag:7")
    output = project.run("worker", "--check", *flags, WORKQUEUE_QUEUES="from_env").stdout
    assert "namespace other" in output
    assert re.findall(r"Queue (\w+) \(weight (\d+)", output) == [("from_flag", "7")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (ENV, "\ufeffPORT_PRODUCER=9000\r\n\r\nPORT_WORKER=\r\nWORKQUEUE_API_TOKEN=\r\n"),
        (ENV, 'export port_producer = "9000"  # mine\n'),
        (ENV, "WORKQUEUE_PORT=tcp://10.0.0.1:80\nnot ours at all\nPORT_PRODUCER=9000"),
        (YAML, "\ufeffport_producer: 9000\r\n\r\nport_worker:\r\napi_token: ' '\r\n"),
        (YAML, "---\nPort-Producer: '9000'\napi_token: null\n"),
        (YAML, "WORKQUEUE_PORT_PRODUCER: 09000\n".encode("utf-16")),
    ],
)
def test_files_as_people_save_them_give_the_clean_result(name, content):
    got = settings_from(name, content)

    assert (got.port_producer, got.port_worker, got.api_token) == (9000, 8081, None)


def test_the_example_file_holds_the_defaults(monkeypatch):
    monkeypatch.delenv("REDIS_URL")

    assert settings_from(ENV, (ROOT / ".env.example").read_bytes()) == Settings()


def test_a_virtual_environment_called_env_is_left_alone():
    Path(ENV).mkdir()

    assert WorkQueue().settings.port_producer == 8080


def test_yaml_values_are_not_guessed_at():
    got = settings_from(YAML, "api_token: 0123\nnamespace: 2030\nqueues: [no, 7]\nlog_file: off")

    assert (got.api_token.get_secret_value(), got.namespace) == ("0123", "2030")
    assert (got.queues, got.log_file) == ({"no": 1, "7": 1}, None)


@pytest.mark.parametrize("queues", ["High, mail:2,", "[high, 'mail:2']", "{high: , Mail: 2}"])
def test_queues_may_be_text_a_list_or_a_mapping(queues):
    assert settings_from(YAML, f"queues: {queues}").queues == {"high": 5, "mail": 2}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (YAML, "concurency: 5", "unknown field 'concurency'; did you mean 'concurrency'?"),
        (YAML, "- grace", "must hold `name: value` lines"),
        (YAML, "grace: 1:30", "WORKQUEUE_GRACE (from workqueue.yaml) must be a number"),
        (YAML, "queues: {1: 0}", "WORKQUEUE_QUEUES.1 (from workqueue.yaml) must be"),
        (YAML, "grace: 1\napi_token: *hunter2", "not valid YAML on line 2"),
        (YAML, "redis_url=redis://:hunter2@db: 1", "unknown field 'redis_url=redis'"),
        (YAML, "api_token: [hunter2]", "WORKQUEUE_API_TOKEN"),
        (ENV, "PORT_WORKER=99999", "PORT_WORKER (from .env) must be less than"),
        (ENV, "PORT_WORKER: 9000", "must be like PORT_WORKER=value"),
        (ENV, '\nREDIS_URL="redis://:hunter2@db', "must be like REDIS_URL=value"),
        (ENV, "PORT_WORKER=8081REDIS_URL=redis://:hunter2@db", "PORT_WORKER (from .env)"),
        (ENV, "WORKQUEUE_API_TOKEN=hunter2é", "must be printable ASCII"),
        (ENV, "WORKQUEUE_HOST=localhost:8080", "a host name, with no port"),
        (ENV, "WORKQUEUE_READ_ONLY=maybe", "must be true or false"),
        (ENV, "WORKQUEUE_FAILED_BYTES=lots", "must be a size such as 128MiB"),
        (ENV, "PORT_WORKER=9000".encode("utf-16"), "cannot read .env: save it as UTF-8"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(name, content, cause):
    with pytest.raises(SetupError, match=re.escape(cause)) as refusal:
        settings_from(name, content)

    assert "hunter2" not in str(refusal.value)


def test_the_config_file_may_end_in_yml(tmp_path):
    (tmp_path / "workqueue.yml").write_text("namespace: shop")

    assert WorkQueue().settings.namespace == "shop"


def test_a_config_file_that_was_asked_for_must_exist():
    with pytest.raises(SetupError, match=r"cannot read missing\.yaml"):
        _ = WorkQueue(config="missing.yaml").settings


def test_the_manual_lists_every_setting():
    listed = re.findall(
        r"^\| `([A-Z_]+)` \|", (ROOT / "docs/reference/settings.md").read_text(), re.M
    )

    assert sorted(listed) == sorted(map(variable_name, Settings.model_fields))


def test_a_misspelt_variable_gets_a_warning_and_an_injected_one_does_not(project):
    checked = project.run("worker", "--check", WORKQUEUE_NAMESPAC="x", WORKQUEUE_PORT="tcp://x:1")

    assert checked.returncode == 0
    assert checked.stderr.count("is not a setting") == 1
    assert (
        "WORKQUEUE_NAMESPAC is not a setting; did you mean WORKQUEUE_NAMESPACE?" in checked.stderr
    )
