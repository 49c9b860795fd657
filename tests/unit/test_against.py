"""`plan --against`: each change with its consequence."""

import json
import subprocess

import pytest

from substrate_cli.changes.compare import compare
from substrate_cli.main import run
from substrate_cli.plan import Plan
from substrate_infra.releases.source import MIRROR_VARIABLE
from tests.support import stacks
from tests.support.stacks import COMMIT, plan, settings_of, small_mirror, write_project


def as_plan(stack="dev", graph=None, left_out=(), **edits):
    recording = (graph or plan(stack, **edits)).recording
    left_out = dict.fromkeys(left_out, "why")
    settings = settings_of(stack, **edits)
    return Plan(recording.resources, recording.outputs, stack, "file", settings, left_out, False)


def changes(stack="dev", **edits):
    found = compare("main", as_plan(stack).as_json(), as_plan(stack, **edits))
    return {each.resource: f"{each.action}: {each.consequence}" for each in found.changes}, found


POOL, WORKERS = "container.NodePool substrate:workers", "WorkerPool substrate:ate-workers/workers"


def test_no_edit_is_no_change():
    found, comparison = changes()
    assert (found, comparison.refused) == ({}, False)


def test_mild_edits_are_harmless_or_restart_pods():
    found, comparison = changes(
        cluster={"version": "1.37"},
        nodePools={"workers": {"minNodes": 2, "maxNodes": 9, "labels": {"a": "b"}}},
        workerPools={"workers": {"nodePool": "workers", "replicas": 3}},
        substrate={"routerClients": ["a/b"]},
        database={"tier": "db-custom-2-8192"},
    )
    assert found == {
        "container.Cluster substrate": "update: harmless",
        POOL: "update: harmless",
        WORKERS: "update: harmless",
        "Deployment substrate:ate-system/atenet-router": "update: restarts control-plane pods",
        "sql.DatabaseInstance substrate": "update: restarts control-plane pods",
    }
    assert not comparison.refused
    [pool] = [each for each in comparison.changes if each.resource == POOL]
    assert "autoscaling.totalMaxNodeCount 3 -> 9" in map(str, pool.edits)
    assert "initialNodeCount" not in str(pool.edits)


def test_grave_edits_are_named_though_a_preview_calls_some_an_update():
    found, comparison = changes(
        nodePools={"workers": {"diskSizeGb": 200}},
        workerPools={"workers": {"nodePool": "workers", "replicas": 1}},
        network={"podRange": "10.8.0.0/14"},
        snapshots={"bucket": "other"},
    )
    assert found[POOL] == "update: recreates nodes"
    assert found[WORKERS] == "update: evicts actors"
    assert found["compute.Subnetwork substrate"] == "replace: replaces"
    assert found["storage.Bucket substrate-snapshots"] == "replace: loses data"
    assert comparison.changes[0].consequence == "loses data"
    assert not comparison.refused


def test_a_one_step_bump_evicts_actors_and_will_be_refused():
    found, comparison = changes(substrate={"version": "v1.1.0", "commit": COMMIT})
    assert found[WORKERS] == "update: evicts actors"
    assert found[POOL] == "update: harmless"
    [refusal] = comparison.refusals
    assert "substrate.nodeAgentVersion: v1.1.0" in refusal.fix


def test_on_0_2_a_new_label_evicts_actors_and_a_moved_cluster_loses_redis():
    found, comparison = changes(
        "ax-redis",
        substrate={"version": "v0.2.1-gke.0", "commit": COMMIT},
        network={"existing": {"network": "a", "subnet": "b", "podRangeName": "c"}},
    )
    assert found[POOL] == "replace: evicts actors"
    assert found["container.NodePool substrate:substrate-system"] == "update: harmless"
    assert found["container.Cluster substrate"] == "replace: loses data"
    refused = {each.resource for each in comparison.changes if each.refused}
    assert {POOL, "container.Cluster substrate", "compute.Network substrate"} <= refused


def test_turning_ax_off_loses_data_and_is_refused_under_protection():
    found, comparison = changes("ax-redis", ax={"enabled": False}, agentSandbox=None)
    assert found["PersistentVolumeClaim substrate:ax-system/ax-redis"] == "delete: loses data"
    assert [each.key for each in comparison.refusals] == ["ax.enabled", "agentSandbox.enabled"]


def test_a_type_that_the_package_never_makes_is_not_called_harmless():
    import pulumi

    def with_size(size):
        graph = stacks.run(lambda: pulumi.CustomResource("gcp:redis/instance:Instance", "r", size))
        return as_plan(graph=graph)

    [change] = compare("main", with_size({"gb": 1}).as_json(), with_size({"gb": 2})).changes
    assert change.consequence == "not judged"


def test_objects_that_one_side_could_not_load_are_not_reported_as_deleted():
    full = as_plan()
    ours = [each for each in full.resources if not each.type.endswith("CustomResourceDefinition")]
    blind = Plan(ours, full.outputs, "dev", "file", full.settings, {"substrate": "why"}, False)
    comparison = compare("main", full.as_json(), blind)
    assert (comparison.changes, comparison.partial) == ([], True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The project is in a subfolder, with prod committed."""
    monkeypatch.setenv(MIRROR_VARIABLE, str(small_mirror()))
    write_project(tmp_path / "infra", "prod")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *arguments], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "infra"


def test_the_command_compares_the_work_tree_with_a_ref(repository, capsys):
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


@pytest.mark.parametrize("ref", ["nowhere", "--output=x", ""])
def test_a_ref_that_git_does_not_know_is_refused(repository, capsys, ref):
    assert run(["plan", f"--against={ref}", "-C", str(repository)]) == 2
    assert "git knows no commit" in capsys.readouterr().err
