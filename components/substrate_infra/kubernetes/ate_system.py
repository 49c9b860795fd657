"""Substrate's control plane and node agents: what `ate-setup deploy ate-system` installs."""

from collections.abc import Sequence

import pulumi

from substrate_infra.component import once_ready, reported
from substrate_infra.config.settings import Settings
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import WORKLOAD_KINDS, Object
from substrate_infra.kubernetes.applier import KubernetesComponent
from substrate_infra.kubernetes.ate_policies import ate_policies
from substrate_infra.kubernetes.ate_settings import settings_objects
from substrate_infra.kubernetes.key_pools import KeyPools
from substrate_infra.kubernetes.objects import Key, act_as, namespace
from substrate_infra.kubernetes.upstream import substrate_objects

_SIGNER = Key("Deployment", ate.SIGNER, ate.SIGNER_NAMESPACE)
_API, _IDP, _CONTROLLER, _PROVIDER = (
    Key("Deployment", name, ate.NAMESPACE)
    for name in (ate.API, ate.IDP, ate.CONTROLLER, ate.CREDENTIAL_PROVIDER)
)


class AteSystem(KubernetesComponent):
    """`before_api` and `before_atelet` hold what those two wait for beyond their inputs: the
    SQL Job, and the workers' node pools. `upstream` is for a caller that has loaded it already.
    """

    ready: list[pulumi.Resource]
    """Once these exist, workers can run. Whatever depends on them is also deleted first."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        *,
        api_account: pulumi.Input[str],
        connection_name: pulumi.Input[str],
        database_user: pulumi.Input[str],
        snapshot_location: pulumi.Input[str],
        transfer_account: pulumi.Input[str] | None,
        before_api: Sequence[pulumi.Resource] = (),
        before_atelet: Sequence[pulumi.Resource] = (),
        upstream: list[Object] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        with reported():
            upstream = substrate_objects(settings) if upstream is None else upstream
        if settings.line.transfer_account and transfer_account is None:
            raise pulumi.RunError(f"Substrate {settings.line.name} needs a transfer_account.")
        super().__init__("AteSystem", name, settings, opts)

        for obj in upstream:
            if Key.of(obj) == Key("ServiceAccount", ate.API, ate.NAMESPACE):
                act_as(obj, api_account)
        keys = KeyPools(name, settings, pulumi.ResourceOptions(parent=self)).secrets
        namespaces = [
            # atelet mounts host paths.
            namespace(ate.NAMESPACE, "privileged"),
            namespace(ate.SIGNER_NAMESPACE, "baseline"),
        ]
        config = settings_objects(
            settings,
            connection_name,
            database_user=database_user,
            snapshot_location=snapshot_location,
            transfer_account=transfer_account,
        )
        objects = [*upstream, *namespaces, *keys, *config, *ate_policies(settings)]

        theirs = list(dict.fromkeys(map(Key.of, upstream)))
        crds = [key for key in theirs if key.kind == "CustomResourceDefinition"]
        self.apply(
            objects,
            after=_start_order(theirs, before_api, before_atelet),
            stateful={*crds, *map(Key.of, namespaces + keys)},
        )

        last = [key for key in theirs if key.kind in (*WORKLOAD_KINDS, "SandboxConfig")]
        self.ready = [self.resources[key] for key in (*map(Key.of, namespaces), *last)]
        self.api_address = once_ready(f"{ate.API_HOST}:443", *self.ready)
        self.router_address = once_ready(settings.line.router_url, *self.ready)
        self.register_outputs({})


def _start_order(
    keys: list[Key], before_api: Sequence[pulumi.Resource], before_atelet: Sequence[pulumi.Resource]
) -> dict[Key, list[Key | pulumi.Resource]]:
    """Each rollout gets ten minutes, so none may start before what it needs to become ready."""
    crds = [key for key in keys if key.kind == "CustomResourceDefinition"]
    admission = [key for key in keys if key.kind == "ValidatingAdmissionPolicyBinding"]
    after: dict[Key, list[Key | pulumi.Resource]] = {}
    for key in keys:
        if key in (_IDP, _PROVIDER):
            after[key] = [_SIGNER]
        elif key == _API:
            # Its snapshot sidecar fetches the identity provider's keys as it starts.
            after[key] = [_SIGNER, _IDP, *crds, *before_api]
        elif key.kind in WORKLOAD_KINDS and key != _SIGNER:
            after[key] = [_API, *before_atelet] if key.kind == "DaemonSet" else [_API]
        elif key.kind == "SandboxConfig":
            # The controller must outlive it, to clear its finalizer.
            after[key] = [_CONTROLLER, *admission]
        elif key.kind == "PodMonitoring":
            # GKE's webhook checks it, and starts only once the first nodes are there.
            after[key] = [_API]
    return after
