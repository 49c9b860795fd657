"""Grants and keys."""

from collections.abc import Iterable, Iterator

from substrate_infra.facts import substrate as ate
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Faults, Found, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import apart, both, some
from substrate_policies.views.iam import grants_of, iam_form, is_default_account

topic = Topic("Access")
_BROAD = ("projects", "folder", "organizations")
_PRIMITIVE = [
    f"roles/{name}" for name in ("owner", "editor", "viewer", "admin", "writer", "reader")
]
_PUBLIC = ("allUsers", "allAuthenticatedUsers")


def _iam(resource: Resource) -> Iterable[Resource]:
    return (resource,) if iam_form(resource) else ()


@topic.resource(
    "iam-no-primitive-roles",
    "critical",
    _iam,
    "Owner, Editor and Viewer reach nearly everything in a project, snapshots included.",
    "Grant a predefined role that covers only what the member does.",
)
def _(resource: Resource) -> Faults:
    for grant in grants_of(resource):
        with apart():
            if (role := grant.role.text()) in _PRIMITIVE:
                yield f"It grants {role}."


@topic.resource(
    "iam-no-project-storage",
    "high",
    _iam,
    "A storage role on the project opens every bucket in it, and every actor's memory.",
    "Grant the role on the one bucket, with a storage.BucketIAMMember.",
)
def _(resource: Resource) -> Faults:
    for grant in grants_of(resource):
        with apart():
            if grant.on in _BROAD and grant.role.text().startswith("roles/storage."):
                yield f"It grants {grant.role.text()} on every bucket."


@topic.resource(
    "iam-not-public",
    "critical",
    _iam,
    "allUsers is the whole internet, and allAuthenticatedUsers anyone with a Google account.",
    "Name the members that need the role.",
)
def _(resource: Resource) -> Faults:
    for member in _members(resource):
        if member in _PUBLIC:
            yield f"It grants a role to {member}."


@topic.resource(
    "iam-no-default-account",
    "high",
    _iam,
    "Every VM that names no account acts as the default compute account, and gets its roles.",
    "Grant the role to an account made for the purpose.",
)
def _(resource: Resource) -> Faults:
    if any(map(is_default_account, _members(resource))):
        yield "It grants a role to the default compute account."


@topic.resource(
    "iam-additive",
    "high",
    _iam,
    "A Binding or a Policy removes every member that it does not list, Google's own included.",
    "Use one IAMMember resource for each member and role.",
)
def _(resource: Resource) -> Faults:
    if not resource.kind.endswith("Member"):
        yield "It is authoritative."


@topic.resource(
    "iam-no-account-keys",
    "critical",
    kind("serviceaccount.Key", "storage.HmacKey"),
    "A key works from anywhere, does not expire, and ends up in the stack's state.",
    "Remove it, and use Workload Identity.",
)
def _(_key: Resource) -> Faults:
    yield "It is a service account key."


@topic.stack(
    "ax-own-secrets-only",
    "high",
    "Upstream lets AX read every Secret in the cluster, Substrate's CA keys included.",
    "Use a Role and a RoleBinding in AX's own namespace.",
)
def _(stack: Stack) -> Found:
    for binding in stack.of("ClusterRoleBinding"):
        with apart():
            if some(binding["subjects"].items(), _is_of_ax) and _opens_secrets(stack, binding):
                yield binding, "It lets AX read Secrets in every namespace."
    for binding in stack.of("RoleBinding"):
        with apart():
            if (
                some(binding["subjects"].items(), _is_of_ax)
                and stack.namespace(binding) in (ate.NAMESPACE, ate.SIGNER_NAMESPACE)
                and _opens_secrets(stack, binding)
            ):
                yield binding, "It lets AX read Substrate's Secrets."


def _members(resource: Resource) -> Iterator[str]:
    for grant in grants_of(resource):
        for member in grant.members:
            # `everything-visible` reports an unknown member, unless it is a new account.
            if not member.unknown or member.path in (("members",), ("policyData",)):
                with apart():
                    yield member.text()


def _is_of_ax(subject: Value) -> bool:
    if subject["kind"].text() == "Group":
        return subject["name"].text() == f"system:serviceaccounts:{ate.AX_NAMESPACE}"
    return subject["namespace"].text() == ate.AX_NAMESPACE


def _opens_secrets(stack: Stack, binding: Resource) -> bool:
    def covers(listed: Value, *names: str) -> bool:
        return some(listed.items(), lambda each: each.text() in ("*", *names))

    def reads(rule: Value) -> bool:
        return both(
            lambda: covers(rule["resources"], "secrets"),
            lambda: covers(rule["verbs"], "get", "list", "watch"),
            lambda: not rule["resourceNames"].known(),
        )

    name = binding["roleRef.name"]
    if binding["roleRef.kind"].text() == "Role":
        role = stack.follow(name, "Role", stack.namespace(binding))
    elif name.hint() in ("cluster-admin", "admin", "edit"):
        return True
    else:
        role = stack.follow(name, "ClusterRole")
    return role is not None and some(role["rules"].items(), reads)
