"""The sandbox admission policy, as a real API server evaluates it."""

import copy

import pytest

from tests.real.cluster import Cluster
from tests.real.control_plane import Refused, control_plane, eventually
from tests.support.small_release import obj
from tests.support.stacks import merged, plan

HOME = "agent-sandboxes"
RUNTIME = "sandbox.gke.io/runtime"
KINDS = {
    "Sandbox": "agents.x-k8s.io/v1beta1",
    "SandboxTemplate": "extensions.agents.x-k8s.io/v1beta1",
}


def projected(**source):
    return {"volumes": [{"name": "v", "projected": {"sources": [source]}}]}


def tolerating(**toleration):
    return {"tolerations": [toleration]}


def secured(**context):
    return {"securityContext": context}


_CERTIFICATE = {"signerName": "example.com/a", "keyType": "ECDSAP256", "keyPath": "key"}

# Each edit to our own template, in which None removes a field, and words of the one refusal.
BAD_PODS = {
    "no runtime": ({"runtimeClassName": None}, "runtimeClassName"),
    "another runtime": ({"runtimeClassName": "runc"}, "runtimeClassName"),
    "no selector": ({"nodeSelector": None}, "node selector"),
    "another pool": ({"nodeSelector": {RUNTIME: None, "pool": "workers"}}, "node selector"),
    "a named node": ({"nodeName": "workers-0"}, "no nodeName"),
    "no toleration": ({"tolerations": None}, "tolerate"),
    "toleration of another key": (tolerating(key="other", operator="Exists"), "tolerate"),
    "toleration of another value": (tolerating(key=RUNTIME, value="microvm"), "tolerate"),
    "toleration of another effect": (
        tolerating(key=RUNTIME, value="gvisor", effect="NoExecute"),
        "tolerate",
    ),
    "token by default": ({"automountServiceAccountToken": None}, "automount"),
    "token by choice": ({"automountServiceAccountToken": True}, "automount"),
    "host network": ({"hostNetwork": True}, "share the host"),
    "host processes": ({"hostPID": True}, "share the host"),
    "host IPC": ({"hostIPC": True}, "share the host"),
    "host path": ({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}, "host path"),
    "projected token": (projected(serviceAccountToken={"path": "t"}), "not project"),
    "trust bundle": (projected(clusterTrustBundle={"name": "b", "path": "b"}), "not project"),
    "pod certificate": (projected(podCertificate=_CERTIFICATE), "not project"),
    "sysctl": (secured(sysctls=[{"name": "kernel.msgmax", "value": "1"}]), "sysctls"),
    "no security context": ({"securityContext": None}, "runAsNonRoot"),
    "root allowed": (secured(runAsNonRoot=False), "runAsNonRoot"),
    "user 0": (secured(runAsUser=0), "user 0"),
}
BAD_CONTAINERS = {
    "host port": ({"ports": [{"containerPort": 80, "hostPort": 80}]}, "host port"),
    "root allowed": (secured(runAsNonRoot=False), "runAsNonRoot"),
    "user 0": (secured(runAsUser=0), "user 0"),
    "privileged": (secured(privileged=True), "privileged"),
    "unmasked": (secured(procMount="Unmasked"), "unmask"),
    "no security context": ({"securityContext": None}, "drop ALL"),
    "drops too little": (secured(capabilities={"drop": ["NET_RAW"]}), "drop ALL"),
    "adds one": (secured(capabilities={"add": ["NET_ADMIN"]}), "add none"),
    "no resources": ({"resources": None}, "limit its"),
    "no CPU limit": ({"resources": {"limits": {"cpu": None}}}, "limit its"),
    "no memory limit": ({"resources": {"limits": {"memory": None}}}, "limit its"),
}
GOOD_PODS = {
    "ours": {},
    "tolerates any value": tolerating(key=RUNTIME, operator="Exists"),
    "tolerates any effect": tolerating(key=RUNTIME, operator="Equal", value="gvisor"),
    "the image's user": secured(runAsUser=None),
    "scratch space": {"volumes": [{"name": "v", "emptyDir": {}}]},
    "projected settings": projected(configMap={"name": "settings"}),
}


@pytest.fixture(scope="module", params=["small", "full"])
def cluster(request, tmp_path_factory):
    graph = plan("ax-redis", update=True, mirror=request.param)
    with control_plane(tmp_path_factory.mktemp("kubernetes"), controllers=False) as plane:
        cluster = Cluster(plane, graph)
        cluster.install()
        # A new policy takes a second to come into force.
        bad = merged(our_pod(cluster), {"hostNetwork": True})
        eventually(lambda: refusal(cluster, "Sandbox", bad), "the policy")
        yield cluster


def our_pod(cluster):
    [template] = cluster.of_kind("SandboxTemplate")
    return copy.deepcopy(template["spec"]["podTemplate"]["spec"])


def holding(kind, pod, name="probe", namespace=HOME):
    return obj(KINDS[kind], kind, name, namespace, spec={"podTemplate": {"spec": pod}})


def refusal(cluster, kind, pod, namespace=HOME):
    try:
        cluster.plane.apply(holding(kind, pod, namespace=namespace), dry_run=True)
    except Refused as refused:
        return str(refused)
    return None


def bad_pods(good):
    for name, (edit, words) in BAD_PODS.items():
        yield name, merged(good, edit), words
    for name, (edit, words) in BAD_CONTAINERS.items():
        bad = merged(good["containers"][0], edit | {"name": "second"})
        for field in ("containers", "initContainers", "ephemeralContainers"):
            yield f"{field}: {name}", good | {field: [*good.get(field, ()), bad]}, words


@pytest.mark.parametrize("kind", KINDS)
def test_each_fault_is_refused_by_the_rule_that_names_it(cluster, kind):
    wrong = {
        name: found
        for name, pod, words in bad_pods(our_pod(cluster))
        if words not in str(found := refusal(cluster, kind, pod)).partition("A sandbox must")[2]
    }
    assert wrong == {}


def test_every_rule_has_a_fault_that_tries_it(cluster):
    policy = cluster.graph.one("ValidatingAdmissionPolicy", "substrate-infra-sandboxes")
    tried = {words for _, words in (*BAD_PODS.values(), *BAD_CONTAINERS.values())}
    messages = [each["message"] for each in policy.inputs["spec"]["validations"]]
    assert [each for each in messages if not any(words in each for words in tried)] == []


@pytest.mark.parametrize("kind", KINDS)
def test_our_template_and_its_harmless_variants_are_accepted(cluster, kind):
    good = our_pod(cluster)
    found = {name: refusal(cluster, kind, merged(good, edit)) for name, edit in GOOD_PODS.items()}
    assert found == dict.fromkeys(GOOD_PODS)


@pytest.mark.parametrize("namespace", ["default", "kube-system"])
def test_no_namespace_is_exempt(cluster, namespace):
    bad = merged(our_pod(cluster), {"runtimeClassName": None})
    assert "runtimeClassName" in str(refusal(cluster, "Sandbox", bad, namespace))


@pytest.mark.parametrize("kind", KINDS)
def test_a_good_one_cannot_be_edited_into_a_bad_one(cluster, kind):
    good = cluster.plane.apply(holding(kind, our_pod(cluster), "edited"))
    with pytest.raises(Refused, match="share the host"):
        cluster.plane.patch(good, {"spec": {"podTemplate": {"spec": {"hostPID": True}}}})


def test_a_bad_sandbox_from_before_the_policy_can_be_deleted_but_not_changed(cluster):
    plane, bad = cluster.plane, merged(our_pod(cluster), {"runtimeClassName": None})
    name = "substrate-infra-sandboxes"
    binding = cluster.graph.one("ValidatingAdmissionPolicyBinding", name).revealed
    old = holding("Sandbox", bad, "old")
    old["metadata"]["finalizers"] = ["example.com/clean-up"]

    plane.delete(binding)
    eventually(lambda: not refusal(cluster, "Sandbox", bad), "the policy to lapse")
    plane.apply(old)
    plane.apply(binding)
    eventually(lambda: refusal(cluster, "Sandbox", bad), "the policy")

    with pytest.raises(Refused, match="runtimeClassName"):
        plane.patch(old, {"spec": {"podTemplate": {"spec": {"hostname": "other"}}}})
    plane.delete(old)
    plane.patch(old, {"metadata": {"finalizers": None}})
    with pytest.raises(Refused, match="not found"):
        plane.read(old)
