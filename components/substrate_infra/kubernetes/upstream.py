"""Upstream's objects, with the edits that its installer makes and those that we need."""

import re
from collections.abc import Mapping, Sequence

from substrate_infra.config.settings import Settings
from substrate_infra.config.substrate import principal, spiffe_id
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import Object, pod_spec
from substrate_infra.kubernetes.pods import cloud_sql_proxy
from substrate_infra.releases import agent_sandbox, lines
from substrate_infra.releases.images import mirrored
from substrate_infra.releases.manifests import Manifests
from substrate_infra.releases.substrate import Release

GVISOR_CONFIG = "gvisor-default"


def substrate_objects(settings: Settings) -> list[Object]:
    """All of Substrate's manifests but the namespaces. Empty where a plan leaves them out."""
    substrate, line = settings.substrate, settings.line
    agent_releases = [substrate.node_agents]
    if line.atelet_per_version and substrate.control_plane not in agent_releases:
        agent_releases.append(substrate.control_plane)

    control = Manifests.load(substrate.control_plane.bundle(), line.control_plane_files)
    agents = [Manifests.load(each.bundle(), line.node_agent_files) for each in agent_releases]
    if control is None or None in agents:
        return []

    _edit_control_plane(control, settings)
    parts = [(control, substrate.control_plane)]
    for manifests, release in zip(filter(None, agents), agent_releases, strict=True):
        _tolerate_worker_taints(manifests.find(lines.ATELET_FILE, "DaemonSet"), settings)
        parts.append((manifests, release))

    objects = []
    # Where two versions define one object, the later in this list, the newer, is applied.
    for manifests, release in [parts[0], *reversed(parts[1:])]:
        if lines.SIGNER_FILE in manifests.files:
            manifests.find(lines.SIGNER_FILE, "Deployment", ate.SIGNER)
        _resolve(manifests, release, settings.registry.mirrors)
        _pin_to_system_pool(manifests)
        objects += [obj for obj in manifests.objects() if obj["kind"] != "Namespace"]
    return objects


def agent_sandbox_objects(settings: Settings) -> list[Object]:
    """The open-source release. Empty under the add-on, and where a plan leaves it out."""
    sandbox = settings.agent_sandbox
    if sandbox.addon:
        return []
    bundle = agent_sandbox.bundle(sandbox.version, sandbox.sha256)
    manifests = Manifests.load(bundle, bundle.paths)
    if manifests is None:
        return []
    manifests.find(agent_sandbox.FILE, "Deployment", agent_sandbox.CONTROLLER)
    manifests.map_images(lambda image: mirrored(image, settings.registry.mirrors))
    manifests.fill({})
    _pin_to_system_pool(manifests)
    return manifests.objects()


def _edit_control_plane(manifests: Manifests, settings: Settings) -> None:
    substrate, line = settings.substrate, settings.line
    ax = [f"{ate.AX_NAMESPACE}/{ate.AX_SERVER}"] * settings.ax.enabled
    owners = [f"{ate.NAMESPACE}/ate-client"] * substrate.kubectl_ate + substrate.bootstrap_owners
    clients = [f"{ate.NAMESPACE}/atenet-client"] * substrate.kubectl_ate + substrate.router_clients
    values = {
        "owners": _joined([principal(each) for each in owners + ax]),
        "router_clients": _joined([spiffe_id(each) for each in clients + ax]),
    }
    for flag in line.flags:
        manifests.set_flag(flag.file, flag.deployment, flag.container, flag.text.format_map(values))

    replicas = substrate.replicas
    for file, name, count in (
        (lines.API_FILE, ate.API, replicas.api),
        (lines.IDP_FILE, ate.IDP, replicas.idp),
        (lines.ROUTER_FILE, ate.ROUTER, replicas.router),
        (lines.EGRESS_FILE, ate.EGRESS, replicas.egress),
    ):
        if file in manifests.files:
            manifests.find(file, "Deployment", name)["spec"]["replicas"] = count

    api = pod_spec(manifests.find(lines.API_FILE, "Deployment", ate.API))
    api["initContainers"] = [*api.get("initContainers", ()), cloud_sql_proxy(ate.API_ENV)]

    # Not edited here, but the identity and the order of the install hang on these.
    manifests.find(lines.API_FILE, "ServiceAccount", ate.API)
    manifests.find(lines.CONTROLLER_FILE, "Deployment", ate.CONTROLLER)
    gvisor = manifests.find(lines.GVISOR_FILE, "SandboxConfig", GVISOR_CONFIG)["spec"]
    if "pauseImage" in gvisor:
        gvisor["pauseImage"] = mirrored(gvisor["pauseImage"], settings.registry.mirrors)


def _joined(values: Sequence[str]) -> str:
    return ",".join(dict.fromkeys(values))


def _tolerate_worker_taints(atelet: Object, settings: Settings) -> None:
    """Key by key: a blanket toleration would also put atelet on Agent Sandbox's nodes."""
    tolerations = pod_spec(atelet).setdefault("tolerations", [])
    pools = settings.node_pools.values()
    for key, effect in sorted(
        {(each.key, each.effect) for pool in pools for each in pool.all_taints}
    ):
        toleration = {"key": key, "operator": "Exists", "effect": effect}
        if toleration not in tolerations:
            tolerations.append(toleration)


def _resolve(manifests: Manifests, release: Release, mirrors: Mapping[str, str]) -> None:
    def resolved(image: str) -> str:
        if image.startswith("ko://"):
            image = release.image(image.rpartition("/")[2])
        elif image == "${ENVOY_DATAPLANE_IMAGE}":
            image = release.image("envoy-dataplane")
        return mirrored(image, mirrors)

    manifests.map_images(resolved)
    suffix = re.sub("[^a-z0-9]", "-", release.version)
    manifests.fill({"SUBSTRATE_VERSION": release.version, "SUBSTRATE_VERSION_SUFFIX": suffix})


def _pin_to_system_pool(manifests: Manifests) -> None:
    for deployment in manifests.of_kind("Deployment"):
        pod_spec(deployment).setdefault("nodeSelector", {})[ate.POOL_LABEL] = ate.SYSTEM_POOL
