"""AX and Agent Sandbox."""

import json

import pytest

from tests.support.stacks import everything, plan

OFF = {"ax": {"enabled": False}, "agentSandbox": None}


def variables(container):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}


@pytest.mark.parametrize("stack", ["dev", "ax-redis"])
def test_an_option_that_is_off_leaves_nothing_and_switching_it_on_removes_nothing(stack):
    off = plan(stack, **OFF)
    on = plan(stack, ax={"enabled": True}, agentSandbox={"enabled": True})
    assert off.by_urn.keys() < on.by_urn.keys()
    text = json.dumps([each.as_json() for each in off.resources])
    for trace in ("ax-system", "ax-server", "-ax@", "agent-sandbox", "x-k8s.io"):
        assert trace not in text
    changed = {each.name for each in off.resources if each.inputs != on.by_urn[each.urn].inputs}
    three_changes = ("ate-api-server", "atenet-router", "k8s-credential-provider")
    assert changed == {
        f"substrate:ate-system/{name}"
        for name in (*three_changes, "k8s-credential-provider-namespace-policy")
        if stack == "dev"
    }


def test_ax_on_redis_uses_our_bucket_the_user_s_images_and_the_generated_password():
    graph = plan("ax-redis")
    [controller] = graph.pod("Deployment", "ax-controller")["containers"]
    [server] = graph.pod("Deployment", "ax-server")["containers"]
    assert variables(controller)["AX_SNAPSHOTS_BUCKET"] == graph.outputs["snapshotLocation"] + "ax/"
    assert variables(controller)["ATENET_ROUTER_ADDR"] == "atenet-router.ate-system.svc:80"
    assert "GEMINI_API_KEY" not in variables(controller)
    for container in (controller, server):
        assert container["image"].startswith(graph.outputs["imageRepository"])
        password = variables(container)["REDIS_PASSWORD"]
        assert password == {"secretKeyRef": {"name": "ax-redis", "key": "password"}}


def test_ax_on_redis_starts_store_then_controller_then_server_once_there_are_workers():
    graph = plan("ax-redis")
    controller, server = (graph.one("Deployment", name) for name in ("ax-controller", "ax-server"))
    assert graph.waits(controller, graph.one("StatefulSet"))
    assert graph.waits(server, controller)
    assert graph.waits(server, graph.one("WorkerPool"))


def test_ax_on_redis_reaches_the_api_at_an_address_that_outlives_its_pods():
    graph = plan("ax-redis")
    [controller] = graph.pod("Deployment", "ax-controller")["containers"]
    assert controller["args"][:2] == [
        "--substrate-endpoint=api-for-ax.ate-system.svc.cluster.local:443",
        "--substrate-authority=api.ate-system.svc",
    ]
    service = graph.one("Service", "api-for-ax").inputs["spec"]
    assert "clusterIP" not in service
    assert service["selector"] == {"app": "ate-api-server"}


def test_the_repository_can_be_made_before_ax_has_any_image():
    graph = plan("ax-redis", **OFF)
    assert graph.one("artifactregistry.Repository").inputs["repositoryId"] == "substrate-ax-redis"
    assert len(graph.all("artifactregistry.RepositoryIamMember")) == 2


def test_ax_on_1_x_has_its_own_account_database_and_sql_job():
    graph = everything()
    account = graph.one("ServiceAccount", "ax-server").inputs["metadata"]["annotations"]
    assert list(account.values()) == ["ate-prod-ax@acme-agents-prod.iam.gserviceaccount.com"]
    assert graph.one("ConfigMap", "ax-server").inputs["data"]["AX_STORE"] == (
        "postgres://ate-prod-ax%40acme-agents-prod.iam@127.0.0.1:5432/ax?sslmode=disable"
    )
    server = graph.one("Deployment", "ax-server")
    assert server.inputs["spec"]["strategy"] == {"type": "Recreate"}
    assert graph.waits(server, graph.one("Job", "bootstrap-ax"))
    assert graph.waits(server, graph.one("sql.Database", "ax"))
    assert graph.all("StatefulSet") == []
    assert not any("-ax@" in each.inputs["member"] for each in graph.all("storage.BucketIAMMember"))


@pytest.mark.parametrize("graph", [everything, lambda: plan("ax-redis")], ids=["1.x", "0.2"])
def test_the_ax_command_finds_a_server_that_only_the_cluster_can_reach(graph):
    graph = graph()
    service = graph.one("Service", "ax-server", "ax-system").inputs["spec"]
    assert (service["type"], service["ports"][0]["port"]) == ("ClusterIP", 8080)
    bindings = graph.all("ClusterRoleBinding")
    assert not any("ax-system" in str(each.inputs["subjects"]) for each in bindings)


def test_the_gemini_key_is_a_secret_and_reaches_ax_by_reference():
    graph = plan("ax-redis", geminiApiKey="hunter2", update=True)
    secret = graph.one("Secret", "gemini-api-secret")
    assert secret.revealed["stringData"] == {"GEMINI_API_KEY": "hunter2"}
    assert "hunter2" not in json.dumps([each.as_json() for each in graph.resources])
    [controller] = graph.pod("Deployment", "ax-controller")["containers"]
    assert "secretKeyRef" in variables(controller)["GEMINI_API_KEY"]
    labels = everything().one("Secret", "gemini-api-secret").inputs["metadata"]["labels"]
    assert labels == {"ax.io/credential": "true"}


def test_sandboxes_get_a_gvisor_pool_that_scales_from_zero():
    graph = everything()
    pool = graph.one("container.NodePool", "agent-sandbox")
    assert pool.inputs["nodeConfig"]["sandboxConfig"] == {"type": "GVISOR"}
    assert pool.inputs["autoscaling"]["totalMinNodeCount"] == 0
    assert graph.waits(pool, graph.one("container.NodePool", "substrate-system"))


def test_a_template_comes_after_its_guards_and_has_a_warm_pool():
    graph = everything()
    template, pool = graph.one("SandboxTemplate"), graph.one("SandboxWarmPool")
    assert pool.inputs["spec"] == {"replicas": 2, "sandboxTemplateRef": {"name": "shell"}}
    assert template.inputs["spec"]["networkPolicyManagement"] == "Unmanaged"
    assert graph.waits(pool, template)
    for guard in (
        graph.one("NetworkPolicy", "baseline"),
        graph.one("ValidatingAdmissionPolicyBinding", "substrate-infra-sandboxes"),
        graph.one("Deployment", "agent-sandbox-controller"),
    ):
        assert graph.waits(template, guard)


def test_the_add_on_and_the_release_exclude_each_other():
    addon = plan(ax={"enabled": False}, agentSandbox={"enabled": True, "install": "addon"})
    for graph, is_addon in ((addon, True), (everything(), False)):
        switch = graph.one("container.Cluster").inputs["addonsConfig"].get("agentSandboxConfig", {})
        assert switch.get("enabled", False) == is_addon
        crds = [each.name for each in graph.all("CustomResourceDefinition")]
        assert any("x-k8s.io" in name for name in crds) != is_addon
        assert graph.one("ValidatingAdmissionPolicy", "substrate-infra-sandboxes")
