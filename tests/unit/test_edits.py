"""The rules for going from what the last `up` deployed to new settings."""

import itertools
import json
import re

import pytest

from substrate_infra.config.edits import Record, refusals
from substrate_infra.config.parse import parse_settings
from substrate_infra.config.problems import SettingsError
from substrate_infra.releases.substrate import COMMITS
from tests.support.stacks import merged, settings_of

BASE = {"project": "acme-agents", "region": "us-central1", "name": "prod"}
LINE_1 = ("v1.0.0", "v1.0.1", "v1.1.0", "v1.2.0")
OLD, NEW = LINE_0_2 = ("v0.2.0-gke.0", "v0.2.1-gke.0")
UNPROTECTED = {"deletionProtection": False}

# Stacks hold this in their state. Never edit it: add the next format beside it.
FORMAT_1 = """{
  "format": 1, "protected": true, "gkeMinor": 36,
  "places": {"gcp:project": "acme-agents", "gcp:region": "us-central1", "name": "prod",
    "snapshots.bucket": "ate-acme-agents-prod-ac27720a", "cluster.zone": "unset",
    "cluster.existing": "unset", "network.existing": "unset", "network.podRange": "10.4.0.0/14",
    "network.serviceRange": "10.1.0.0/20", "network.databaseRange": "10.2.0.0/16"},
  "controlPlane": "v1.0.1", "nodeAgents": "v1.0.1", "schemaVersion": "v1.0.1",
  "nodePools": {"workers": {"version": "v1.0.1", "protected": true, "shape": {
    "machineType": "c3-standard-4", "diskType": "unset", "diskSizeGb": "100",
    "nodeVersion": "unset", "sandboxClass": "gvisor", "zones": "unset"}}},
  "protectedWorkerPools": ["workers"], "ax": false, "agentSandbox": "off"
}"""


def settings(edits):
    return parse_settings(BASE | edits)


def deployed(edits, last=None):
    return Record.of(settings(edits), last)


def refused(before, after):
    return [problem.key for problem in refusals(settings(after), deployed(before))]


def pool(**fields):
    return {"nodePools": {"workers": fields}}


def commit_of(version):
    """None for a release whose commit the package knows."""
    return None if version in COMMITS else version.encode().hex().ljust(40, "a")


def at(control, workers=None, agents=None):
    """Settings that name only the versions given."""
    substrate = {
        "version": control,
        "commit": commit_of(control),
        "nodeAgentVersion": agents,
        "nodeAgentCommit": agents and commit_of(agents),
    }
    return merged({}, {"substrate": substrate, **pool(substrateVersion=workers)})


def stages(versions):
    """Every valid mix of control plane, workers and node agents."""
    for mix in itertools.combinations_with_replacement(versions, 3):
        try:
            settings(at(*mix))
        except SettingsError:
            continue
        yield mix


def following(fix, edits):
    """The settings of someone who does just what the message says."""
    lines = re.findall(r"\n    (\S+): (.+)", fix)
    for key, value in lines:
        if wanted := re.fullmatch(r"\(the commit of (.+)\)", value):
            value = commit_of(wanted[1])
        edit = None if value == "(remove this key)" else value
        for part in reversed(key.split(".")):
            edit = {part: edit}
        edits = merged(edits, edit)
    return edits


def route(start, goal):
    """The control plane, workers and node agents after each `up` that the messages lead to."""
    last, wanted, taken = deployed(start), settings(goal), []
    for _ in range(5):
        problems = refusals(wanted, last)
        stage = settings(following(problems[0].fix, goal)) if problems else wanted
        assert len(problems) <= 1 and not refusals(stage, last), problems
        last = Record.of(stage, last)
        taken.append((last.control_plane, last.workers["workers"], last.node_agents))
        if not problems:
            return taken
    raise AssertionError(f"The messages lead in a circle: {taken}")


def test_a_format_1_record_opens_and_still_guards():
    last = Record.model_validate(json.loads(FORMAT_1))
    assert refusals(settings(at("v1.0.1")), last) == []
    (problem,) = refusals(settings(at("v1.0.1") | pool(diskSizeGb=200)), last)
    assert problem.key == "nodePools.workers.diskSizeGb"


def test_a_record_is_written_in_format_1():
    assert deployed(at("v1.0.1")).model_dump(by_alias=True, exclude_none=True) == json.loads(
        FORMAT_1
    )


def test_a_record_opens_with_its_numbers_as_the_engine_returns_them():
    assert Record.model_validate(json.loads(FORMAT_1, parse_int=float)).format == 1


def test_a_field_that_an_older_record_lacks_refuses_nothing():
    last = Record.model_validate_json(FORMAT_1)
    del last.node_pools["workers"].shape["diskSizeGb"]
    assert refusals(settings(at("v1.0.1") | pool(diskSizeGb=200)), last) == []


def test_a_step_passes_exactly_when_every_order_of_its_rollouts_keeps_the_skew_rule():
    mixes = list(stages(LINE_1))
    planned = {mix: settings(at(*mix)) for mix in mixes}
    for before, after in itertools.product(mixes, repeat=2):
        # These versions sort as text, and have their minor as the fourth character.
        safe = all(
            control <= workers <= agents and int(agents[3]) - int(control[3]) <= 1
            for control, workers, agents in itertools.product(*zip(before, after, strict=True))
        )
        problems = refusals(planned[after], Record.of(planned[before], None))
        assert len(problems) == (not safe), (before, after)


def test_an_upgrade_goes_node_agents_then_workers_then_control_plane():
    old, new = "v1.0.1", "v1.1.0"
    assert route(at(old), at(new)) == [(old, old, new), (old, new, new), (new, new, new)]


def test_a_rollback_goes_control_plane_then_workers_then_node_agents():
    old, new = "v1.0.1", "v1.1.0"
    assert route(at(new), at(old)) == [(old, new, new), (old, old, new), (old, old, old)]


@pytest.mark.parametrize(
    ("versions", "base"),
    [(LINE_1[:3], {}), (LINE_1[2:], {}), (LINE_0_2, UNPROTECTED)],
    ids=["known releases", "releases with commits", "0.2 unprotected"],
)
def test_the_next_stage_always_leads_to_the_goal_in_three_runs(versions, base):
    for start, goal in itertools.product(stages(versions), repeat=2):
        taken = route(base | at(*start), base | at(*goal))
        assert len(taken) <= 3 and taken[-1] == goal


def test_the_next_stage_names_only_what_has_to_change():
    (problem,) = refusals(settings(at("v1.1.0")), deployed(at("v1.0.1")))
    assert problem.fix.splitlines() == [
        "Next stage: run `pulumi up` with these settings. Then undo them and try again.",
        "    substrate.version: v1.0.1",
        "    substrate.commit: (remove this key)",
        "    substrate.nodeAgentVersion: v1.1.0",
        f"    substrate.nodeAgentCommit: {commit_of('v1.1.0')}",
    ]


def test_the_next_stage_holds_a_new_pool_back_and_revives_no_removed_one():
    before = at("v1.0.0") | {"nodePools": {"workers": {}, "spare": {"retire": True}}}
    after = at("v1.0.1") | {"nodePools": {"workers": {}, "added": {"substrateVersion": "v1.0.1"}}}
    (problem,) = refusals(settings(after), deployed(before))
    stage = following(problem.fix, after)
    assert deployed(stage).workers == {"workers": "v1.0.0", "added": "v1.0.0"}
    assert refused(before, stage) == []


def test_pools_may_upgrade_one_at_a_time_and_the_control_plane_waits_for_the_last():
    held = at("v1.0.0", agents="v1.0.1")
    none = held | {"nodePools": {"a": {}, "b": {}}}
    one = merged(none, {"nodePools": {"a": {"substrateVersion": "v1.0.1"}}})
    assert refused(none, one) == []
    assert refused(one, none | at("v1.0.1") | {"nodePools": none["nodePools"]}) == [
        "substrate.version"
    ]


def test_a_skipped_minor_names_the_one_between():
    (problem,) = refusals(settings(at("v1.2.0")), deployed(at("v1.0.1")))
    assert "skips a minor" in problem.what and "v1.1 release" in problem.fix


@pytest.mark.parametrize("running", ["v1.2.0", "v1.1.0"])
def test_a_rollback_stops_one_minor_below_the_newest_control_plane_that_ever_ran(running):
    last = deployed(at(running), deployed(at("v1.2.0")))
    (problem,) = refusals(settings(at("v1.0.1", "v1.1.0", "v1.1.0")), last)
    assert "v1.2.0 has migrated" in problem.what and "v1.1 release" in problem.fix


@pytest.mark.parametrize(("before", "after"), [(OLD, "v1.0.1"), ("v1.0.1", OLD)])
def test_a_change_of_line_is_the_one_problem_even_without_protection(before, after):
    edited = UNPROTECTED | at(after) | pool(diskSizeGb=200)
    (problem,) = refusals(settings(edited), deployed(UNPROTECTED | at(before)))
    assert "another line" in problem.what


def test_a_live_pool_is_never_relabelled_on_0_2():
    before, after = at(OLD, OLD, NEW), at(OLD, NEW, NEW)
    assert refused(before, after) == ["nodePools.workers.substrateVersion"]
    assert refused(before, merged(after, pool(retire=True))) == []


@pytest.mark.parametrize(("old", "new"), [(OLD, NEW), (NEW, OLD)], ids=["upgrade", "rollback"])
def test_on_0_2_the_workers_stage_is_a_move_to_a_second_pool(old, new):
    last, goal = deployed(at(old)), at(new)

    def up(edits):
        assert refusals(settings(edits), last) == []
        return deployed(edits, last)

    (first,) = refusals(settings(goal), last)
    last = up(following(first.fix, goal))
    (second,) = refusals(settings(goal), last)
    assert f"add a pool with substrateVersion {new}" in second.fix
    stage = merged(following(second.fix, goal), {"nodePools": {"next": {"substrateVersion": new}}})
    last = up(stage)
    last = up(merged(stage, pool(retire=True)))
    last = up(merged(stage, {"nodePools": {"workers": None}}))
    last = up(goal | {"nodePools": {"next": {}}})
    assert (last.control_plane, last.node_agents, last.workers) == (new, new, {"next": new})


SHAPES = {
    "machineType": "c3-standard-8",
    "diskType": "pd-ssd",
    "diskSizeGb": 200,
    "nodeVersion": "1.36.3-gke.1767000",
    "sandboxClass": "microvm",
    "zones": ["us-central1-a", "us-central1-b"],
}


@pytest.mark.parametrize("field", SHAPES)
def test_an_edit_that_recreates_nodes_is_refused_until_protection_is_lifted(field):
    edited = pool(**{field: SHAPES[field]})
    assert refused({}, edited) == refused(edited, {}) == [f"nodePools.workers.{field}"]
    assert refused(UNPROTECTED, edited) == [f"nodePools.workers.{field}"]
    assert refused({}, edited | UNPROTECTED) == []
    assert refused({}, merged(edited, pool(retire=True))) == []


def test_edits_that_leave_nodes_running_pass():
    zones = SHAPES["zones"]
    edited = pool(
        minNodes=2, maxNodes=9, labels={"team": "a"}, taints=[{"key": "gpu"}], zones=zones[::-1]
    )
    assert refused(pool(zones=zones), edited) == []


def test_a_node_pool_is_removed_only_after_an_up_that_retired_it():
    both, one = {"nodePools": {"a": {}, "b": {}}}, {"nodePools": {"b": {}}}
    assert refused(one, both) == []
    assert refused(both, one) == refused(both, one | UNPROTECTED) == ["nodePools.a"]
    assert refused(merged(both, {"nodePools": {"a": {"retire": True}}}), one) == []
    assert refused(both | UNPROTECTED, one) == []


def test_a_worker_pool_is_removed_only_after_an_up_that_retired_it():
    def workers(**pools):
        return {"workerPools": {k: {"nodePool": "workers", **v} for k, v in pools.items()}}

    assert refused(workers(a={}, b={}), workers(b={})) == ["workerPools.a"]
    assert refused(workers(a={"retire": True}, b={}), workers(b={})) == []
    assert refused({}, workers(b={})) == ["workerPools.workers"]


def test_retiring_a_node_pool_does_not_retire_a_worker_pool_of_the_same_name():
    before = {
        "nodePools": {"a": {"retire": True}, "b": {}},
        "workerPools": {"a": {"nodePool": "a"}},
    }
    assert refused(before, {"nodePools": {"b": {}}}) == ["workerPools.a"]


@pytest.mark.parametrize("option", ["ax", "agentSandbox"])
def test_an_option_goes_off_only_after_an_up_without_protection(option):
    on = {option: {"enabled": True}}
    assert refused({}, on) == refused(on, on) == []
    assert refused(on, {}) == refused(on, UNPROTECTED) == [f"{option}.enabled"]
    assert refused(on | UNPROTECTED, {}) == []


@pytest.mark.parametrize(("before", "after"), [("release", "addon"), ("addon", "release")])
def test_agent_sandbox_goes_off_before_it_changes_install(before, after):
    def install(how):
        return UNPROTECTED | {"agentSandbox": {"enabled": True, "install": how}}

    assert refused(install(before), install(after)) == ["agentSandbox.install"]


MOVES = {
    "gcp:project": {"project": "acme-other"},
    "gcp:region": {"region": "us-east1"},
    "name": {"name": "other"},
    "snapshots.bucket": {"snapshots": {"bucket": "other"}},
    "cluster.zone": {"cluster": {"zone": "us-central1-a"}},
    "network.existing": {
        "network": {"existing": {"network": "a", "subnet": "b", "podRangeName": "c"}}
    },
    "network.podRange": {"network": {"podRange": "10.8.0.0/14"}},
}


@pytest.mark.parametrize("key", MOVES)
def test_state_is_not_moved_under_protection_nor_by_the_edit_that_turns_it_on(key):
    assert refused({}, MOVES[key]) == refused(UNPROTECTED, MOVES[key]) == [key]
    assert refused({}, MOVES[key] | UNPROTECTED) == []


def test_naming_the_bucket_that_is_there_and_widening_the_nodes_range_move_nothing():
    bucket = {"bucket": settings({}).snapshot_bucket}
    assert refused({}, {"snapshots": bucket, "network": {"nodeRange": "10.0.0.0/19"}}) == []


def test_gke_goes_up_one_minor_at_a_time_and_never_down():
    def gke(version, **more):
        return {"cluster": {"version": version, **more}}

    assert refused(gke("1.36"), gke("1.37")) == []
    assert refused(gke("1.36"), gke("1.38")) == ["cluster.version"]
    assert refused(gke("1.37"), gke("1.36")) == ["cluster.version"]
    theirs = {"network": {"existing": {"network": "a", "subnet": "b"}}}
    assert refused(*(theirs | gke(each, existing="c") for each in ("1.36", "1.38"))) == []


def test_redis_s_volume_never_shrinks():
    def redis(size):
        return settings_of("ax-redis", ax={"redis": {"storage": size}})

    last = Record.of(redis("10Gi"), None)
    assert refusals(redis("1Ti"), last) == []
    assert [each.key for each in refusals(redis("9Gi"), last)] == ["ax.redis.storage"]


def test_the_workers_stage_says_to_wait_for_them():
    (problem,) = refusals(settings(at("v1.0.1")), deployed(at("v1.0.0", agents="v1.0.1")))
    assert "wait until `substrate-infra doctor` passes" in problem.fix


def test_every_problem_is_reported_at_once():
    before = at("v1.0.0") | {"ax": {"enabled": True}}
    assert refused(before, at("v1.0.1") | pool(diskSizeGb=200)) == [
        "substrate.version",
        "nodePools.workers.diskSizeGb",
        "ax.enabled",
    ]
