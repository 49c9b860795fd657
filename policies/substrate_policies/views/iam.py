"""Identities, however they are spelled, and the grants that they hold."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from substrate_infra.facts import gke
from substrate_policies.model import Resource, Value
from substrate_policies.stack import Stack, once
from substrate_policies.unknowns import both, either, first, some
from substrate_policies.views.pools import CLUSTER

_IAM_KIND = re.compile(r"(.*?)\.?(?:IAM|Iam)(Member|Binding|Policy)")
_POOL = r"(?P<project>[^/\[]+)\.svc\.id\.goog"
_FEDERATED = rf"://iam\.googleapis\.com/projects/\d+/locations/global/workloadIdentityPools/{_POOL}"
_PODS = [
    re.compile(pattern)
    for pattern in (
        rf"serviceAccount:{_POOL}\[(?P<namespace>[^/]+)/(?P<name>[^/]+)\]",
        rf"principal{_FEDERATED}/subject/ns/(?P<namespace>[^/]+)/sa/(?P<name>[^/]+)",
        rf"principalSet{_FEDERATED}/namespace/(?P<namespace>[^/]+)(?P<name>)",
    )
]
# As an email, a member, a resource path or a database user.
_ACCOUNT = re.compile(
    r"(?:serviceAccount:|projects/[^/]+/serviceAccounts/)?"
    r"(?P<name>[^@/:]+)@(?P<project>[^@/]+)\.iam(?:\.gserviceaccount\.com)?"
)


class Identity(NamedTuple):
    """A Google account or, with a namespace, a Kubernetes one. An empty part stands for any."""

    name: str
    project: str
    namespace: str | None = None

    def covers(self, other: "Identity") -> bool:
        same_project = self.project == other.project or "" in (self.project, other.project)
        return same_project and self.namespace == other.namespace and self.name in ("", other.name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else f"account {self.name}"


class Grant(NamedTuple):
    resource: Resource
    on: str
    """`projects`, `storage.Bucket`, `serviceaccount` and so on."""
    role: Value
    members: list[Value]


def iam_form(resource: Resource) -> tuple[str, str] | None:
    """What an IAM resource is on, and whether it is a `Member`, a `Binding` or a `Policy`."""
    match = resource.type.startswith("gcp:") and _IAM_KIND.fullmatch(resource.kind)
    return (match[1], match[2]) if match else None


def grants_of(resource: Resource) -> Iterator[Grant]:
    match iam_form(resource):
        case on, "Member":
            yield Grant(resource, on, resource["role"], [resource["member"]])
        case on, "Binding":
            yield Grant(resource, on, resource["role"], resource["members"].items())
        case on, _:
            for binding in _decoded(resource["policyData"])["bindings"].items():
                yield Grant(resource, on, binding["role"], binding["members"].items())


def _decoded(policy: Value) -> Value:
    try:
        return policy if policy.unknown else policy.replaced(json.loads(policy.text()))
    except (ValueError, RecursionError):
        return policy.replaced(None)


@once
def all_grants(stack: Stack) -> list[Grant]:
    ordered = sorted(stack.resources, key=lambda each: each.label)
    return [grant for resource in ordered for grant in grants_of(resource)]


def parse_identity(text: str) -> Identity | None:
    for pattern in _PODS:
        if match := pattern.fullmatch(text):
            return Identity(match["name"], match["project"], match["namespace"])
    match = _ACCOUNT.fullmatch(text)
    return Identity(match["name"], match["project"]) if match else None


def identity(stack: Stack, value: Value) -> Identity | None:
    """An unknown that was made from just one account is taken to name that account."""
    accounts = stack.sources(value, "serviceaccount.Account") if value.unknown else []
    if len(accounts) == 1:
        (account,) = accounts
        return Identity(account["accountId"].text(account.label), account["project"].hint())
    return parse_identity(value.text())


def stands_for(stack: Stack, value: Value, who: Identity) -> bool:
    found = identity(stack, value)
    return found is not None and found.covers(who)


def pods_as(stack: Stack, namespace: str, account: str) -> Identity:
    pools = {each["workloadIdentityConfig.workloadPool"].hint() for each in stack.of(CLUSTER)}
    project = pools.pop().removesuffix(gke.workload_pool("")) if len(pools) == 1 else ""
    return Identity(account, project, namespace)


def acting_identity(
    stack: Stack, namespace: str, account: str, upstream: str | None = None
) -> Identity:
    """Who the pods of a Kubernetes account are to Google: an annotation makes them another."""
    own = pods_as(stack, namespace, account)
    if stack.missing_releases(upstream):
        # The annotation is on an object that is left out, so the grant has to tell.
        grant = first(all_grants(stack), lambda each: _impersonation(stack, each, own))
        if grant and (found := identity(stack, grant.resource["serviceAccountId"])):
            return found
    obj = stack.find("ServiceAccount", account, namespace, upstream)
    return (obj and identity(stack, obj["metadata.annotations"].key(gke.ACCOUNT_ANNOTATION))) or own


def _impersonation(stack: Stack, grant: Grant, pods: Identity) -> bool:
    return grant.on == "serviceaccount" and _gives(stack, grant, pods, [gke.WORKLOAD_USER_ROLE])


def _gives(stack: Stack, grant: Grant, who: Identity, roles: Collection[str]) -> bool:
    return both(
        lambda: grant.role.text() in roles,
        lambda: some(grant.members, lambda member: stands_for(stack, member, who)),
    )


def holds(
    stack: Stack,
    who: Identity,
    roles: Collection[str],
    project: str,
    directly: Callable[[Grant], bool] = lambda grant: False,
) -> bool:
    """Whether `who` has one of the roles, on the project or in a grant that `directly` accepts."""

    def on_project(grant: Grant) -> bool:
        theirs = grant.resource["project"].hint()
        return grant.on == "projects" and (theirs == project or "" in (theirs, project))

    return some(
        all_grants(stack),
        lambda grant: both(
            lambda: _gives(stack, grant, who, roles),
            lambda: either(lambda: on_project(grant), lambda: directly(grant)),
        ),
    )


def holds_on_account(stack: Stack, who: Identity, role: str, account: Identity) -> bool:
    def directly(grant: Grant) -> bool:
        target = grant.resource["serviceAccountId"]
        return grant.on == "serviceaccount" and stands_for(stack, target, account)

    return holds(stack, who, [role], account.project, directly)


def holds_on_bucket(stack: Stack, who: Identity, role: str, bucket: Resource) -> bool:
    def directly(grant: Grant) -> bool:
        return grant.on == bucket.kind and stack.refers(grant.resource["bucket"], bucket, bucket_in)

    return holds(stack, who, [role, "roles/storage.admin"], bucket["project"].hint(), directly)


def bucket_in(text: str) -> str:
    """The bucket's name, from itself, from `b/NAME` or from `gs://NAME/PREFIX`."""
    return text.removeprefix("gs://").removeprefix("b/").partition("/")[0]


def is_default_account(text: str) -> bool:
    return text.endswith("-compute@developer.gserviceaccount.com")
