"""Whether a cluster can run Substrate, and what it takes if not."""

import re
from collections.abc import Iterator

from substrate_cli.doctor.findings import Finding, Need, Subject, failure, ok, some, warning
from substrate_cli.doctor.objects import labels, name
from substrate_infra.facts import gke, machines
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import Object
from substrate_infra.releases.lines import LINE_1

_UPDATE = "gcloud container clusters update CLUSTER"
_OLDEST = f"1.{gke.OLDEST_MINOR}"
_MACHINE_LABEL = "node.kubernetes.io/instance-type"
# GKE names the nodes of a Standard cluster gke-*.
_AUTOPILOT_NODE_PREFIX = "gk3-"
_DATAPLANE_V2_AGENT = "/apis/apps/v1/namespaces/kube-system/daemonsets/anetd"


def minor_of(version: str) -> int | None:
    """Whatever suffix the distribution adds."""
    return gke.minor_of(".".join(re.split(r"[.+-]", version)[:2]))


def version(subject: Subject) -> Iterator[Finding]:
    line, running = subject.line, f"Kubernetes {subject.kubernetes}"
    if subject.minor < gke.OLDEST_MINOR:
        yield failure(
            f"{running} is too old: Substrate needs {_OLDEST} or later.",
            f"Upgrade the control plane to {_OLDEST}, one minor at a time, and then the nodes.",
            Need.UPDATE,
            Need.NEW_NODES,
        )
    elif line.newest_gke_minor and subject.minor > line.newest_gke_minor:
        yield failure(
            f"{running} is too new: Substrate {line.name} stops at 1.{line.newest_gke_minor}.",
            f"A cluster cannot go back a minor. Build another, or use Substrate {LINE_1.name}.",
            Need.REBUILD,
        )
    else:
        yield ok(running)


def certificate_apis(subject: Subject) -> Iterator[Finding]:
    needs_beta = subject.minor <= subject.line.needs_beta_apis_through
    missing = []
    for api in gke.BETA_APIS:
        beta, _, plural = api.rpartition("/")
        stable = beta.removesuffix("beta1")
        usable = [beta] if needs_beta else [stable, beta]
        if not any(subject.reader.serves(each, plural) for each in usable):
            missing.append(f"{usable[0]}/{plural}")
    if not missing:
        yield ok("Pod certificates and trust bundles are served.")
        return

    cause = f"The cluster does not serve {' or '.join(missing)}."
    enable = f"`{_UPDATE} --enable-kubernetes-unstable-apis={','.join(gke.BETA_APIS)}`"
    if not needs_beta:
        fix = "They are on by default in this version, so stop the API server from disabling them."
        yield failure(cause, fix, Need.UPDATE)
    # Until the APIs are stable, a kubelet learns of them only when its node is made.
    elif subject.minor <= LINE_1.needs_beta_apis_through:
        when = f"Once on {_OLDEST}, run" if subject.minor < gke.OLDEST_MINOR else "Run"
        fix = f"{when} {enable}. Then replace the nodes: older ones cannot mount certificates."
        yield failure(cause, fix, Need.UPDATE, Need.NEW_NODES)
    else:
        yield failure(cause, f"Run {enable}. The nodes can stay.", Need.UPDATE)


def cluster_type(subject: Subject) -> Iterator[Finding]:
    if "-gke." not in subject.kubernetes:
        yield warning("This is not a GKE cluster.", "Use GKE: this package installs nowhere else.")
        return
    rebuild = "That is fixed at creation. Build a Standard cluster with Dataplane V2."
    nodes = subject.reader.all("v1", "nodes")
    if nodes and all(name(node).startswith(_AUTOPILOT_NODE_PREFIX) for node in nodes):
        cause = "These are an Autopilot cluster's nodes, and Autopilot refuses atelet."
        yield failure(cause, rebuild, Need.REBUILD)
    elif subject.reader.get(_DATAPLANE_V2_AGENT) is None:
        cause = "kube-system has no DaemonSet anetd, so the cluster does not use Dataplane V2."
        yield failure(cause, rebuild, Need.REBUILD)
    else:
        yield ok("GKE Standard with Dataplane V2")


def managed_prometheus(subject: Subject) -> Iterator[Finding]:
    if subject.reader.serves("monitoring.googleapis.com/v1", "podmonitorings"):
        yield ok("PodMonitoring is served.")
    else:
        yield failure(
            "Managed Prometheus is off, and Substrate installs a PodMonitoring.",
            f"Run `{_UPDATE} --enable-managed-prometheus`.",
            Need.UPDATE,
        )


def node_versions(subject: Subject) -> Iterator[Finding]:
    nodes = _ordinary_nodes(subject)
    if subject.line.atelet_per_version:
        # On this line, Substrate leaves an unlabelled node alone.
        nodes = [node for node in nodes if ate.VERSION_LABEL in labels(node)]
    if old := [name(node) for node in nodes if _kubelet_minor(node) < gke.OLDEST_MINOR]:
        yield failure(
            f"Too old to mount pod certificates, which takes {_OLDEST}: {some(old)}.",
            "Upgrade or replace their node pools, after the certificate APIs are on.",
            Need.NEW_NODES,
        )
    elif nodes:
        yield ok(f"No node of {len(nodes)} is older than {_OLDEST}.")


def node_labels(subject: Subject) -> Iterator[Finding]:
    """Before an install only: after one, a pool may well have scaled to zero."""
    add = "`pulumi up` adds such a pool to a cluster with `cluster.existing` set."
    fit = [node for node in _ordinary_nodes(subject) if _runs_workers(node)]
    label = f"{ate.VERSION_LABEL}={subject.wanted}"
    if not fit:
        shape = f"x86, not E2, with {machines.SMALLEST_WORKER_CPUS} vCPUs or more"
        yield failure(
            "No node can run workers.",
            f"Add a node pool that is {shape} and without GKE Sandbox. {add}",
            Need.NEW_NODES,
        )
    elif not subject.line.atelet_per_version:
        yield ok(f"Workers can run on {some([name(node) for node in fit])}.")
    elif labelled := [name(n) for n in fit if labels(n).get(ate.VERSION_LABEL) == subject.wanted]:
        yield ok(f"Workers can run on {some(labelled)}, labelled {label}.")
    else:
        yield failure(
            f"No node that can run workers is labelled {label}, so none would get an atelet.",
            f"Put the label in a node pool's definition, so that its later nodes have it. {add}",
            Need.NEW_NODES,
        )


def _ordinary_nodes(subject: Subject) -> list[Object]:
    nodes = subject.reader.all("v1", "nodes")
    return [node for node in nodes if gke.SANDBOX_LABEL not in labels(node)]


def _kubelet_minor(node: Object) -> int:
    return minor_of(node.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "")) or 0


def _runs_workers(node: Object) -> bool:
    """A series that is newer than our table gets the benefit of the doubt."""
    machine = machines.machine(labels(node).get(_MACHINE_LABEL, ""))
    return machine is None or machine.runs_workers
