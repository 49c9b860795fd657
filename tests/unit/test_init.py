"""`substrate-infra init`. tests/real/test_installation.py runs it from a wheel."""

import pytest

from substrate_cli.main import run
from substrate_infra.config.project import Project
from substrate_infra.releases.source import MIRROR_VARIABLE
from tests.support.stacks import small_mirror

GOOD = ["--project", "acme-agents", "--region", "europe-west4"]


@pytest.mark.parametrize(
    ("more", "place"),
    [([], "regional in europe-west4"), (["--zone", "europe-west4-a", "--stack", "Main"], "zonal")],
)
def test_a_new_project_plans_strictly_and_names_its_release(
    tmp_path, capsys, monkeypatch, more, place
):
    monkeypatch.setenv(MIRROR_VARIABLE, str(small_mirror()))
    assert run(["init", str(tmp_path / "new"), *GOOD, *more]) == 0
    assert run(["plan", "--strict", "--cwd", str(tmp_path / "new")]) == 0
    assert place in " ".join(capsys.readouterr().out.split())
    [stack] = (tmp_path / "new/stacks").glob("Pulumi.*.yaml")
    assert "version: v1.0.1" in stack.read_text()


def test_a_new_project_shares_no_pulumi_stack_with_one_for_another_google_project(tmp_path):
    assert run(["init", str(tmp_path), *GOOD]) == 0
    assert Project.find(tmp_path).name == "substrate-acme-agents"


def test_no_file_is_overwritten_and_none_is_written_beside_a_clash(tmp_path, capsys):
    (tmp_path / "__main__.py").write_text("mine")
    assert run(["init", str(tmp_path), *GOOD]) == 2
    assert "already has __main__.py" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("__main__.py", "mine")
    ]


def test_a_repository_s_ignore_file_is_added_to(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert run(["init", str(tmp_path), *GOOD]) == 0
    assert (tmp_path / ".gitignore").read_text().split() == ["mine", ".venv/", "__pycache__/"]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (["--project", "a\n  x: y"], "--project: "),
        (["--stack", "../up"], "--stack: ../up is not a stack name"),
        (["--zone", "us-east1-b"], "--zone: us-east1-b is outside the region"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, capsys, bad, words):
    assert run(["init", str(tmp_path / "new"), *GOOD, *bad]) == 2
    assert words in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
