"""`substrate-infra plan` and the real CLI read a stack's file alike, or refuse it alike."""

import json

import pytest

from substrate_cli import main
from substrate_infra.config.project import Project
from substrate_infra.config.stack import stack_settings
from tests.real.engine import Engine

# It loads the settings as the shipped program does, and spares the time of building anything.
PROGRAM = """
from pathlib import Path
from substrate_infra import load_settings

Path("settings.json").write_text(load_settings().model_dump_json())
"""
HEAD = "config:\n  gcp:project: acme-agents\n  gcp:region: us-central1\n"


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return Engine.shipped(tmp_path_factory.mktemp("blank"))


@pytest.fixture
def engine(blank, tmp_path):
    return blank.fork(tmp_path)


def write(engine, text):
    """With the salt that Pulumi would otherwise add, rewriting the file as it did so."""
    (salt,) = (each for each in engine.stack_file.read_text().splitlines() if "salt" in each)
    ending = "\r\n" if "\r" in text else "\n"
    engine.stack_file.write_bytes(f"{text}{salt}{ending}".encode())


def read_alike(engine):
    planned = stack_settings(Project.find(engine.project).config(engine.stack))
    (engine.project / "__main__.py").write_text(PROGRAM)
    engine.run("preview").ok()
    seen = json.loads((engine.project / "settings.json").read_text())
    assert seen == planned.model_dump(mode="json")
    return planned


def plan_refusal(engine, capsys):
    assert main.run(["plan", engine.stack, "--cwd", str(engine.project)]) == main.BAD_INPUT
    return capsys.readouterr().err.strip()


def test_a_file_from_a_windows_editor_is_read_alike(engine):
    text = (
        f"\ufeff# Ours.\n---\n{HEAD}  substrate-infra:cluster: # Zonal.\n    zone: us-central1-a\n"
    )
    write(engine, text.replace("\n", "\r\n"))
    assert read_alike(engine).cluster.zone == "us-central1-a"


def test_anchors_and_merge_keys_are_read_alike(engine):
    write(
        engine,
        f"""{HEAD}
  substrate-infra:nodePools:
    a: &large {{machineType: c3-standard-8, maxNodes: 5}}
    b: &spare {{minNodes: 0, maxNodes: 7}}
    same: *large
    later:
      <<: *large
      maxNodes: 9
    earlier:
      maxNodes: 9
      <<: *large
    both:
      <<: [*large, *spare]
""",
    )
    pools = read_alike(engine).node_pools
    assert [pools[name].max_nodes for name in ("same", "later", "earlier", "both")] == [5, 9, 9, 5]


def test_unquoted_scalars_are_read_alike(engine):
    write(
        engine,
        f"""{HEAD}
  deletionProtection: false
  substrate-infra:cluster: {{version: 1.36, channel: RAPID, maintenanceStart: 12:30}}
  substrate-infra:substrate: {{version: 1.0.1}}
  substrate-infra:nodePools:
    workers:
      labels: {{a: no, b: on, c: "007", d: 7, e: y}}
  substrate-infra:workerPools:
    default: {{nodePool: workers, cpu: 1.5}}
""",
    )
    settings = read_alike(engine)
    assert [*settings.node_pools["workers"].labels.values()] == ["no", "on", "007", "7", "y"]
    assert (settings.cluster.version, settings.cluster.maintenance_start) == ("1.36", "12:30")
    assert not settings.deletion_protection


@pytest.mark.parametrize("value", ["no", "off", "False"])
def test_a_switch_at_the_top_is_read_alike(value, engine):
    write(engine, f"{HEAD}  substrate-infra:deletionProtection: {value}\n")
    assert not read_alike(engine).deletion_protection


def test_empty_sections_are_read_alike(engine):
    write(
        engine,
        f"""{HEAD}
  substrate-infra:cluster:
  substrate-infra:database: {{}}
  substrate-infra:nodePools:
    workers:
  substrate-infra:substrate:
    replicas:
    clientNamespaces:
""",
    )
    assert [*read_alike(engine).node_pools] == ["workers"]


def test_yml_files_are_read_alike(engine):
    for file in (engine.stack_file, engine.project / "Pulumi.yaml"):
        file.rename(file.with_suffix(".yml"))
    assert read_alike(engine).cluster.zone == "us-central1-a"


def test_defaults_in_the_project_file_are_read_alike(engine):
    with (engine.project / "Pulumi.yaml").open("a") as file:
        file.write("config:\n  substrate-infra:monitoring: {value: {enabled: true}}\n")
        file.write("  substrate-infra:cluster: {value: {channel: rapid, version: '1.37'}}\n")
    settings = read_alike(engine)
    assert settings.monitoring.enabled and settings.cluster.version == "1.36"


def test_what_pulumi_config_set_writes_is_read_alike(engine):
    for key, value in {
        "cluster.version": "1.40",
        "cluster.maintenanceStart": "12:30",
        "nodePools.workers.maxNodes": "5",
        "nodePools.workers.labels.code": "007",
        'nodePools.workers.labels["example.com/on"]': "no",
        "substrate.clientNamespaces[0]": "apps",
        "ax.enabled": "true",
        "deletionProtection": "true",
    }.items():
        engine.run("config", "set", "--path", key, value).ok()
    engine.run("config", "set", "--secret", "geminiApiKey", "gemini-key-0123456789").ok()
    settings = read_alike(engine)
    assert settings.cluster.version == "1.40" and settings.ax.enabled
    assert settings.node_pools["workers"].labels == {"code": "007", "example.com/on": "no"}


REFUSED = {
    "several problems": (
        "  substrate-infra:nodePools: {workers: {machineType: e2-standard-4, minNodez: 1}}\n"
        "  substrate-infra:databse: {}\n",
        "Did you mean database?",
    ),
    "unquoted 1.40": ("  substrate-infra:cluster: {version: 1.40}\n", '"1.40"'),
    "unquoted 007": ("  substrate-infra:nodePools: {a: {labels: {code: 007}}}\n", "Quote it"),
    "misspelt top-level key": ("confg:\n  substrate-infra:ax: {}\n", "Did you mean config?"),
    "key outside config": ("substrate-infra:ax: {enabled: true}\n", "Indent it"),
    "secret in clear": ("  substrate-infra:geminiApiKey: hunter2\n", "stored in clear"),
}


@pytest.mark.parametrize(("text", "hint"), REFUSED.values(), ids=REFUSED)
def test_bad_settings_get_the_same_message_from_up_and_plan(text, hint, engine, capsys):
    write(engine, HEAD + text)
    message = plan_refusal(engine, capsys)
    refused = engine.up()
    assert refused.refusal() == message and hint in message
    assert "hunter2" not in refused.output


def test_a_secret_inside_a_section_gets_the_same_message_and_is_never_printed(engine, capsys):
    engine.run("config", "set", "--secret", "--path", "database.flags.key", "hunter2").ok()
    refused = engine.up()
    assert refused.refusal() == plan_refusal(engine, capsys)
    assert "encrypted value" in refused.output and "hunter2" not in refused.output


def test_a_stack_file_with_the_other_extension_gets_the_same_message(engine, capsys):
    engine.stack_file.rename(engine.stack_file.with_suffix(".yml"))
    assert engine.up().refusal() == plan_refusal(engine, capsys)


@pytest.mark.parametrize(
    "text",
    ["  gcp:region: us-east1\n", "  substrate-infra:cluster:\n    zone: a\n    zone: b\n"],
    ids=["in config", "in a section"],
)
def test_a_repeated_key_is_refused_by_both(text, engine, capsys):
    write(engine, HEAD + text)
    assert "is repeated" in plan_refusal(engine, capsys)
    refused = engine.up()
    assert refused.status != 0 and refused.changes == []
    assert "already defined" in refused.output or "is repeated" in refused.output
