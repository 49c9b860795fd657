"""`plan --against`: each change with its consequence."""

from dataclasses import replace

import pulumi
import pytest

from substrate_cli.changes.compare import compare
from substrate_cli.plan import Plan
from substrate_infra import Platform
from tests.support import stacks
from tests.support.stacks import (
    COMMIT,
    plan,
    settings_of,
    stack_config,
)


def as_plan(stack="dev", graph=None, left_out=(), **edits):
    recording = (graph or plan(stack, **edits)).recording
    left_out = dict.fromkeys(left_out, "why")
    platforms = {} if graph else {"substrate": settings_of(stack, **edits)}
    return Plan(recording.resources, recording.outputs, stack_config(stack), platforms, left_out)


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
        network={"nodeRange": "10.0.0.0/19"},
    )
    assert found == {
        "compute.Subnetwork substrate": "update: harmless",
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
        network={"databaseRange": "10.200.0.0/20"},
        snapshots={"bucket": "other"},
        database={"backups": 8},
    )
    assert found["sql.DatabaseInstance substrate"] == "update: loses data"
    assert found[POOL] == "update: recreates nodes"
    assert found[WORKERS] == "update: evicts actors"
    assert found["compute.GlobalAddress substrate-database"] == "replace: replaces"
    assert found["storage.Bucket substrate-snapshots"] == "replace: loses data"
    assert comparison.changes[0].consequence == "loses data"
    assert not comparison.refused


def test_a_one_step_bump_evicts_actors_and_will_be_refused():
    found, comparison = changes(substrate={"version": "v1.1.0", "commit": COMMIT})
    assert found[WORKERS] == "update: evicts actors"
    assert found[POOL] == "update: harmless"
    [refusal] = comparison.refusals
    assert "substrate.nodeAgentVersion: v1.1.0" in refusal.fix


def test_on_0_2_a_new_label_evicts_actors():
    found, comparison = changes(
        "ax-redis",
        substrate={"version": "v0.2.1-gke.0", "commit": COMMIT},
    )
    assert found[POOL] == "replace: evicts actors"
    assert found["container.NodePool substrate:substrate-system"] == "update: harmless"
    assert POOL in {each.resource for each in comparison.changes if each.refused}


@pytest.mark.parametrize(
    "edit",
    [
        {"network": {"existing": {"network": "a", "subnet": "b", "podRangeName": "c"}}},
        {"cluster": {"zone": "us-central1-b"}},
    ],
)
def test_a_new_cluster_takes_its_pools_and_every_object_with_it(edit):
    found, comparison = changes("ax-redis", **edit)
    claim = "PersistentVolumeClaim substrate:ax-system/ax-redis"
    assert found["container.Cluster substrate"] == found[POOL] == "replace: replaces"
    assert found[claim] == "replace: loses data"
    assert found.get("compute.RouterNat substrate") in (None, "delete: replaces")
    replaced = {each.urn for each in comparison.changes if each.action == "replace"}
    assert {each.urn for each in plan("ax-redis").objects} <= replaced
    assert "tls." not in str(found)
    refused = {each.resource for each in comparison.changes if each.refused}
    assert {POOL, WORKERS, claim, "container.Cluster substrate"} <= refused


def test_another_existing_cluster_gets_every_object_anew():
    def on(cluster):
        network = {"existing": {"network": "a", "subnet": "b"}}
        return as_plan(network=network, cluster={"existing": cluster})

    comparison = compare("main", on("a").as_json(), on("b"))
    found = {each.resource: each.consequence for each in comparison.changes}
    assert found["Namespace substrate:ate-system"] == "loses data"


def test_a_platform_that_is_renamed_under_an_alias_changes_nothing():
    def named(name, *aliases):
        options = pulumi.ResourceOptions(aliases=[pulumi.Alias(name=each) for each in aliases])
        return as_plan(graph=stacks.run(lambda: Platform(name, settings_of(), opts=options)))

    base = named("old").as_json()
    assert compare("main", base, named("new", "old")).changes == []
    assert compare("main", base, named("new")).changes[0].consequence == "loses data"


def test_a_resource_that_is_retained_loses_nothing_when_it_leaves_the_program():
    def bucket():
        options = pulumi.ResourceOptions(retain_on_delete=True)
        pulumi.CustomResource("gcp:storage/bucket:Bucket", "b", {}, options)

    before, after = (as_plan(graph=stacks.run(each)) for each in (bucket, lambda: None))
    [change] = compare("main", before.as_json(), after).changes
    assert (change.action, change.consequence) == ("delete", "harmless")


def test_turning_ax_off_loses_data_and_is_refused_under_protection():
    found, comparison = changes("ax-redis", ax={"enabled": False}, agentSandbox=None)
    assert found["PersistentVolumeClaim substrate:ax-system/ax-redis"] == "delete: loses data"
    assert [each.key for each in comparison.refusals] == ["ax.enabled", "agentSandbox.enabled"]


def test_a_type_that_the_package_never_makes_is_not_called_harmless():
    def with_size(size):
        graph = stacks.run(lambda: pulumi.CustomResource("gcp:redis/instance:Instance", "r", size))
        return as_plan(graph=graph)

    [change] = compare("main", with_size({"gb": 1}).as_json(), with_size({"gb": 2})).changes
    assert change.consequence == "not judged"


def test_objects_that_one_side_could_not_load_are_not_reported_as_deleted():
    full = as_plan()
    ours = [each for each in full.resources if not each.type.endswith("CustomResourceDefinition")]
    blind = replace(full, resources=ours, left_out={"substrate": "why"})
    comparison = compare("main", full.as_json(), blind)
    assert comparison.changes == []
    assert "left out" in comparison.caveats[0]
