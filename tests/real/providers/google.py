"""The stand-in for Google's provider, and for the APIs behind it."""

import re
import uuid
from dataclasses import replace
from ipaddress import ip_network

from tests.real.providers.fake_cloud import Entry, Place, Refused
from tests.real.providers.provider import Provider
from tests.real.providers.values import UNKNOWN, at, under
from tests.support.cloud import PEERING_AGENT

_APIS = {
    "projects.IAMMember": "cloudresourcemanager",
    "projects.Service": None,
    "projects.ServiceIdentity": "servicenetworking",
    "serviceaccount": "iam",
    "sql": "sqladmin",
}

_FIXED_NODE_CONFIG = [
    f"nodeConfig.{field}"
    for field in (
        "serviceAccount",
        "oauthScopes",
        "metadata",
        "spot",
        "preemptible",
        "minCpuPlatform",
        "shieldedInstanceConfig",
        "advancedMachineFeatures",
        "sandboxConfig",
        "bootDiskKmsKey",
    )
]

# Beside `name` and `project`. A kind that is not listed cannot be changed in place at all.
_REPLACED_BY = {
    "artifactregistry.Repository": ["location", "repositoryId", "format"],
    "compute.Network": ["autoCreateSubnetworks"],
    "compute.Router": ["region", "network"],
    "compute.RouterNat": ["region", "router"],
    "compute.Subnetwork": ["region", "network"],
    "container.Cluster": [
        "location",
        "description",
        "network",
        "subnetwork",
        "networkingMode",
        "ipAllocationPolicy",
        "datapathProvider",
        "initialNodeCount",
        "enableAutopilot",
        *_FIXED_NODE_CONFIG,
    ],
    "container.NodePool": ["cluster", "location", "initialNodeCount", *_FIXED_NODE_CONFIG],
    "monitoring.AlertPolicy": [],
    "monitoring.Dashboard": [],
    "projects.Service": ["service"],
    "serviceaccount.Account": ["accountId"],
    "servicenetworking.Connection": ["network", "service"],
    "sql.Database": ["instance"],
    "sql.DatabaseInstance": ["region", "encryptionKeyName", "settings.collation"],
    "sql.User": ["type", "instance", "host"],
    "storage.Bucket": ["location", "hierarchicalNamespace"],
}


def _kind(type: str) -> str:
    """`gcp:sql/user:User` is `sql.User`."""
    return re.sub(r"gcp:(\w+)/\w+:", r"\1.", type)


class Google(Provider):
    def place(self, type, inputs):
        kind = _kind(type)
        place = _place(kind, inputs) or super().place(type, inputs)
        module = kind.partition(".")[0]
        if api := _APIS.get(kind, _APIS.get(module, module)):
            place = replace(place, needs=(f"services/{api}.googleapis.com", *place.needs))
        return place

    def computed(self, type, inputs):
        outputs = super().computed(type, inputs)
        if dns := at(outputs, "controlPlaneEndpointsConfig.dnsEndpointConfig"):
            # A rebuilt cluster keeps its name and id, but not this.
            dns["endpoint"] = f"gke-{uuid.uuid4().hex}.{inputs['location']}.gke.goog"
        return outputs

    def replaces(self, type, path, old, new):
        kind = _kind(type)
        if under(path, ["enableK8sBetaApis"]):
            before, after = (at(each, "enableK8sBetaApis.enabledApis") or () for each in (old, new))
            return not set(before) <= set(after)
        if path == "ipCidrRange":
            before, after = old[path], new[path]
            return after == UNKNOWN or not ip_network(before).subnet_of(ip_network(after))
        return kind not in _REPLACED_BY or under(path, ["name", "project", *_REPLACED_BY[kind]])

    def deletes_first(self, type, old, new):
        return "name" in new

    def create(self, entry):
        # Enabling an API again is no error, and nor is making its agent or a grant again.
        if _kind(entry.type).startswith("projects.") and entry.place.id in self.cloud.entries:
            return
        super().create(entry)
        if pool := at(entry.state, "workloadIdentityConfig.workloadPool"):
            # The first cluster makes the pool, and nothing deletes it.
            id = f"identityPools/{pool}"
            self.cloud.entries[id] = Entry("", Place(id), {})

    def delete(self, id, type, state):
        kind = _kind(type)
        if state.get("deletionPolicy") == "ABANDON" or kind == "projects.ServiceIdentity":
            return
        if kind == "projects.Service" and not state.get("disableOnDestroy"):
            return
        guarded = kind in ("container.Cluster", "sql.DatabaseInstance")
        if state.get("deletionProtection", guarded) or at(
            state, "settings.deletionProtectionEnabled"
        ):
            raise Refused(f"{id} has deletion protection on")
        if kind == "storage.Bucket" and not state.get("forceDestroy"):
            raise Refused(f"{id} is not empty")
        if kind == "servicenetworking.Connection" and (
            state.get("deletionPolicy") != "REMOVE_PEERING"
        ):
            raise Refused(f"Producer services are still using {id}")
        super().delete(id, type, state)

    def look_up(self, token: str, arguments: dict) -> dict:
        assert token == "gcp:container/getCluster:getCluster", f"no stand-in for {token}"
        id = cluster_id(arguments["location"], arguments["name"])
        if id not in self.cloud.entries:
            raise Refused(f"{id} was not found")
        return self.cloud.entries[id].state


def cluster_id(location: str, name: str) -> str:
    return f"locations/{location}/clusters/{name}"


def _place(kind: str, inputs: dict) -> Place | None:
    """Networks go by their full path, as inputs name them. All else is in the one project."""
    name, project, region = inputs.get("name"), inputs.get("project"), inputs.get("region")
    network = inputs.get("network")
    match kind:
        case "projects.Service":
            return Place(f"services/{inputs['service']}")
        case "compute.Network":
            return Place(f"projects/{project}/global/networks/{name}")
        case "compute.Subnetwork":
            return Place(f"projects/{project}/regions/{region}/subnetworks/{name}", uses=(network,))
        case "compute.Router":
            return Place(f"routers/{name}", uses=(network,))
        case "compute.RouterNat":
            router = f"routers/{inputs['router']}"
            return Place(f"{router}/nats/{name}", inside=(router,))
        case "compute.GlobalAddress":
            return Place(f"addresses/{name}", uses=(network,))
        case "servicenetworking.Connection":
            ranges = (f"addresses/{each}" for each in inputs["reservedPeeringRanges"])
            grant = f"project/roles/servicenetworking.serviceAgent/{PEERING_AGENT}"
            return Place(f"{network}/peering", needs=(grant,), uses=(network, *ranges))
        case "projects.ServiceIdentity":
            return Place(f"accounts/{PEERING_AGENT}")
        case "serviceaccount.Account":
            return Place(f"accounts/{inputs['accountId']}@{project}.iam.gserviceaccount.com")
        case "container.Cluster":
            id = cluster_id(inputs["location"], name)
            return Place(id, needs=_node_account(inputs), uses=(network, inputs["subnetwork"]))
        case "container.NodePool":
            cluster = cluster_id(inputs["location"], inputs["cluster"])
            id = f"{cluster}/nodePools/{name}"
            return Place(id, needs=_node_account(inputs), inside=(cluster,))
        case "sql.DatabaseInstance":
            network = at(inputs, "settings.ipConfiguration.privateNetwork")
            return Place(f"instances/{name}", uses=(f"{network}/peering",))
        case "sql.User" | "sql.Database":
            instance = f"instances/{inputs['instance']}"
            is_account = inputs.get("type") == "CLOUD_IAM_SERVICE_ACCOUNT"
            needs = (f"accounts/{name}.gserviceaccount.com",) if is_account else ()
            return Place(f"{instance}/{kind[4:].lower()}s/{name}", needs, inside=(instance,))
        case "storage.Bucket":
            return Place(f"buckets/{name}")
        case "artifactregistry.Repository":
            return Place(f"repositories/{inputs['repositoryId']}")
        case "projects.IAMMember":
            return _grant(inputs, None)
        case "serviceaccount.IAMMember":
            return _grant(inputs, f"accounts/{inputs['serviceAccountId'].rpartition('/')[2]}")
        case "storage.BucketIAMMember":
            return _grant(inputs, f"buckets/{inputs['bucket']}")
        case "artifactregistry.RepositoryIamMember":
            return _grant(inputs, f"repositories/{inputs['repository']}")
    return None


def _node_account(inputs: dict) -> tuple[str, ...]:
    email = at(inputs, "nodeConfig.serviceAccount")
    return (f"accounts/{email}",) if email else ()


def _grant(inputs: dict, target: str | None) -> Place:
    member = inputs["member"].removeprefix("serviceAccount:")
    pool = re.search(r"[-\w]+\.svc\.id\.goog", member)
    return Place(
        f"{target or 'project'}/{inputs['role']}/{member}",
        needs=(f"identityPools/{pool[0]}" if pool else f"accounts/{member}",),
        inside=(target,) if target else (),
    )
