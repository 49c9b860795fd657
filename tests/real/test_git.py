"""`plan --against` in real repositories, with the ref planned in a process of its own."""

import json
import re
import subprocess

import pytest

from substrate_cli.main import run
from substrate_infra.releases.source import MIRROR_VARIABLE
from tests.support.stacks import small_mirror, write_project

POOL = "container.NodePool substrate:workers"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The project is in a subfolder, with prod committed."""
    monkeypatch.setenv(MIRROR_VARIABLE, str(small_mirror()))
    write_project(tmp_path / "infra", "prod")
    commit(tmp_path)
    return tmp_path / "infra"


def commit(folder):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)


SHARING = """
import sys, pulumi
sys.path.insert(0, "../lib")
import sizes
pulumi.CustomResource("a:b:C", "c", {"size": sizes.SIZE / pulumi.Config().require_int("parts")})
pulumi.export("lastDeployed", "not a record")
"""


def test_the_ref_has_the_whole_repository_and_one_broken_stack_spoils_no_other(tmp_path, capsys):
    def write(size, **parts):
        (tmp_path / "lib/sizes.py").write_text(f"SIZE = {size}")
        for stack, count in parts.items():
            (tmp_path / f"infra/Pulumi.{stack}.yaml").write_text(f"config: {{parts: {count}}}")

    for folder in ("lib", "infra"):
        (tmp_path / folder).mkdir()
    (tmp_path / "infra/Pulumi.yaml").write_text("name: theirs")
    (tmp_path / "infra/__main__.py").write_text(SHARING)
    write(2, good=1, mended=0, gone=1)
    commit(tmp_path)
    write(30, mended=1)
    (tmp_path / "infra/requirements.txt").write_text("pulumi==4")
    (tmp_path / "infra/Pulumi.gone.yaml").unlink()

    status = run(["plan", "--all", "--no-policies", "--against=HEAD", "-C", f"{tmp_path}/infra"])
    out = capsys.readouterr().out
    assert status == 0
    assert "size 2 -> 30" in out
    assert "requirements.txt differs" in out
    assert re.search(r"Not compared with HEAD.*\n  The program failed on stack mended", out)
    assert "Stack gone has a file at HEAD and none now" in out


def test_the_command_compares_the_work_tree_with_a_ref(repository, capsys, monkeypatch):
    # As in a hook.
    monkeypatch.setenv("GIT_DIR", str(repository.parent / ".git"))
    write_project(repository, "prod", nodePools={"workers": {"diskSizeGb": 200}})
    status = run(
        ["plan", "prod", "--against", "HEAD", "--format", "markdown", "-C", str(repository)]
    )
    out = capsys.readouterr().out
    assert status == 1
    assert "### Against HEAD: recreates nodes (1)." in out
    assert f"| recreates nodes, refused as protected | replace | {POOL} |" in out
    assert "Add a second pool" in out


def test_a_stack_that_is_new_is_all_creations(repository, capsys):
    write_project(repository, "dev")
    assert run(["plan", "dev", "--against", "HEAD", "--json", "-C", str(repository)]) == 0
    against = json.loads(capsys.readouterr().out)["against"]
    assert {(e["action"], e["consequence"]) for e in against["changes"]} == {("create", "harmless")}
    assert "taken as new" in against["caveats"][0]


@pytest.mark.parametrize("ref", ["nowhere", "--output=x", ""])
def test_a_ref_that_git_does_not_know_is_refused(repository, capsys, ref):
    assert run(["plan", f"--against={ref}", "-C", str(repository)]) == 2
    assert "git knows no commit" in capsys.readouterr().err
