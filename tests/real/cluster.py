"""A planned stack on a real control plane, with the parts of GKE and the controllers played."""

import copy

from substrate_infra.facts import machines
from substrate_infra.facts.kubernetes import GIB, cpu_text, size_text
from tests.real.control_plane import ControlPlane, Refused, eventually
from tests.support.graph import Graph
from tests.support.small_release import obj

POOL = "cloud.google.com/gke-nodepool"
KUBELET = "v1.36.3-gke.1767000"

# All that the 1.34 server cannot know, by the words with which it refuses each.
UNKNOWN_KIND = "monitoring.googleapis.com/v1 PodMonitoring is not served"  # GKE supplies it.
UNKNOWN_FIELD = "podCertificate.userAnnotations: field not declared in schema"  # It came later.

_EFFECTS = {
    "NO_SCHEDULE": "NoSchedule",
    "PREFER_NO_SCHEDULE": "PreferNoSchedule",
    "NO_EXECUTE": "NoExecute",
}


class Cluster:
    def __init__(self, plane: ControlPlane, graph: Graph):
        self.plane, self.graph = plane, graph
        self.pools = {each.inputs["name"]: each.inputs for each in graph.all("container.NodePool")}
        self.applied = []
        self.excused = set()
        """Which of the two unknowns came up."""

    def add_what_gke_supplies(self):
        for name, pool in self.pools.items():
            # A pool that scales from zero gets the node that its first pod would bring.
            for index in range(pool["autoscaling"]["totalMinNodeCount"] or 1):
                self.add_node(name, f"{name}-{index}")
        # GKE's own also adds a selector and a toleration. Without them, ours have to be right.
        self.plane.apply(obj("node.k8s.io/v1", "RuntimeClass", "gvisor", handler="gvisor"))
        disk = {
            "storageClassName": "dynamic-rwo",
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Ti"},
            "csi": {"driver": "pd.csi.storage.gke.io", "volumeHandle": "disk"},
        }
        self.plane.apply(obj("v1", "PersistentVolume", "disk", spec=disk))

    def add_node(self, pool, name):
        config = self.pools[pool]["nodeConfig"]
        labels = config["labels"] | {
            POOL: pool,
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": config["machineType"],
        }
        taints = [each | {"effect": _EFFECTS[each["effect"]]} for each in config.get("taints", ())]
        if "sandboxConfig" in config:
            key, value = "sandbox.gke.io/runtime", config["sandboxConfig"]["type"].lower()
            labels[key] = value
            taints.append({"key": key, "value": value, "effect": "NoSchedule"})
        machine = machines.machine(config["machineType"])
        # What GKE leaves for pods, less an allowance for DaemonSets, its own among them.
        room = {
            "cpu": cpu_text(machine.free_cpus),
            "memory": size_text(machine.free_memory_gib * GIB),
            "pods": "110",
        }
        status = {
            "capacity": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": KUBELET},
        }
        node = obj("v1", "Node", name, spec={"taints": taints}, status=status)
        node["metadata"]["labels"] = labels
        self.plane.request("POST", "/api/v1/nodes", node)
        return node

    def install(self):
        for each in in_dependency_order(self.graph):
            self._apply(copy.deepcopy(each.revealed))

    def _apply(self, planned):
        try:
            self.plane.apply(planned)
        except Refused as refusal:
            if UNKNOWN_KIND in str(refusal):
                self.excused.add(UNKNOWN_KIND)
                return
            if UNKNOWN_FIELD not in str(refusal):
                refusal.add_note(f"while applying {planned['kind']} {planned['metadata']['name']}")
                raise
            self.excused.add(UNKNOWN_FIELD)
            for source in projected_sources(planned["spec"]["template"]["spec"]):
                source.get("podCertificate", {}).pop("userAnnotations", None)
            self.plane.apply(planned)
        self.applied.append(planned)

        # The provider waits only if told to, and the server holds back a new kind for a moment.
        if (
            planned["metadata"].get("annotations", {}).get("pulumi.com/waitFor")
            == "condition=Established"
        ):
            spec = planned["spec"]
            stored = next(each["name"] for each in spec["versions"] if each["storage"])
            kind = (f"{spec['group']}/{stored}", spec["names"]["kind"])
            eventually(lambda: self.plane.serves(*kind), kind)

    def of_kind(self, *kinds):
        return [each for each in self.applied if each["kind"] in kinds]

    def play_the_controllers(self):
        """A Deployment for each WorkerPool, and one for a sandbox from each template."""
        for pool in self.of_kind("WorkerPool"):
            self.plane.apply(_workers(self.plane.read(pool)))
        for template in self.of_kind("SandboxTemplate"):
            name, namespace = template["metadata"]["name"], template["metadata"]["namespace"]
            pod = self.plane.read(template)["spec"]["podTemplate"]["spec"]
            self.plane.apply(_deployment(name, namespace, {"sandbox": name}, pod))

    def pods(self):
        return self.plane.list("v1", "Pod")

    def workloads(self):
        kinds = [("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
        return [each for kind in [*kinds, ("batch/v1", "Job")] for each in self.plane.list(*kind)]

    def settle(self):
        """Wait until every workload has its pods, and the scheduler has judged each of them."""

        def short():
            pods = [pod for pod in self.pods() if is_judged(pod)]
            return [
                each["metadata"]["name"]
                for each in self.workloads()
                if len(pods_of(each, pods)) != _wanted(each)
            ]

        def why():
            events = self.plane.list("v1", "Event", fieldSelector="type=Warning")
            return f"the pods of {short()}: { {each['message'] for each in events} }"

        eventually(lambda: not short(), why)


def in_dependency_order(graph: Graph):
    """Last first, each right after what it waits for, so that no order holds by mere luck."""
    ordered = {}

    def visit(urn):
        if urn not in ordered and urn in graph.by_urn:
            for each in sorted(graph.by_urn[urn].dependencies, reverse=True):
                visit(each)
            ordered[urn] = graph.by_urn[urn]

    for each in reversed(graph.objects):
        visit(each.urn)
    return [each for each in ordered.values() if each.type.startswith("kubernetes:")]


def projected_sources(pod):
    volumes = pod.get("volumes", ())
    return [each for volume in volumes for each in volume.get("projected", {}).get("sources", ())]


def pods_of(workload, pods):
    selector = workload["spec"]["selector"]["matchLabels"].items()
    return [
        pod
        for pod in pods
        if pod["metadata"]["namespace"] == workload["metadata"]["namespace"]
        and selector <= pod["metadata"].get("labels", {}).items()
    ]


def is_judged(pod):
    """Placed, or found to fit nowhere. A claim that is about to bind is no verdict."""
    conditions = pod["status"].get("conditions", ())
    return "nodeName" in pod["spec"] or any(
        each.get("reason") == "Unschedulable" and "unbound" not in each["message"]
        for each in conditions
    )


def _wanted(workload):
    if workload["kind"] == "DaemonSet":
        status = workload["status"]
        return status["desiredNumberScheduled"] if "observedGeneration" in status else None
    return workload["spec"].get("replicas", 1)


def _workers(pool):
    """With the rights that a worker is documented to hold, which its namespace has to admit."""
    name, spec, template = pool["metadata"]["name"], pool["spec"], pool["spec"]["template"]
    container = {
        "name": "worker",
        "image": spec["workerImage"],
        "resources": template["resources"],
        "securityContext": {"capabilities": {"add": ["SYS_ADMIN", "NET_ADMIN"]}},
    }
    pod = {
        "nodeSelector": template["nodeSelector"],
        "tolerations": template["tolerations"],
        "containers": [container],
        "volumes": [{"name": "state", "hostPath": {"path": "/var/lib/ate"}}],
    }
    labels = {"ate.dev/worker-pool": name}
    return _deployment(name, pool["metadata"]["namespace"], labels, pod, spec["replicas"])


def _deployment(name, namespace, labels, pod, replicas=1):
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return obj("apps/v1", "Deployment", name, namespace, spec=spec)
