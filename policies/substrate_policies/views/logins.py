"""Logging in to Cloud SQL through its proxy, as Substrate's API and AX's server both do."""

import re
from collections.abc import Callable
from typing import NamedTuple

from substrate_infra.facts import gke
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Found
from substrate_policies.stack import Stack
from substrate_policies.unknowns import apart, both, either, first, named, some
from substrate_policies.views import iam
from substrate_policies.views.pods import Pod, arguments, image_parts, variable

INSTANCE = "sql.DatabaseInstance"
_ROLES = ("roles/cloudsql.client", "roles/cloudsql.instanceUser")


def is_postgres(instance: Resource) -> bool:
    return instance["databaseVersion"].text().startswith("POSTGRES")


def instance_at(stack: Stack, connection_name: Value) -> Resource | None:
    """The PostgreSQL instance of `PROJECT:REGION:NAME`."""
    parts = connection_name.hint().rsplit(":", 2)

    def is_named(instance: Resource) -> bool:
        for part, field in zip(parts[:-1], ("project", "region"), strict=False):
            if instance[field].hint() not in ("", part):
                return False
        return stack.refers(connection_name, instance, lambda text: text.rpartition(":")[2])

    return first(stack.of(INSTANCE), lambda each: is_named(each) and is_postgres(each))


def has_database(stack: Stack, instance: Resource, test: Callable[[Resource], object]) -> bool:
    return some(
        stack.of("sql.Database"),
        lambda each: both(lambda: test(each), lambda: stack.refers(each["instance"], instance)),
    )


def proxy_of(pod: Pod) -> Value | None:
    def is_proxy(container: Value) -> bool:
        name = image_parts(container["image"].text())[0]
        return "cloud-sql-proxy" in (name, container["name"].hint())

    return first(pod.containers, is_proxy)


def proxy_faults(stack: Stack, pod: Pod, proxy: Value, instance: Resource | None) -> Found:
    # An unknown that was made from an instance is its connection name.
    words = [
        each for each in arguments(proxy) if not (each.unknown and stack.sources(each, INSTANCE))
    ]

    def has(option: str) -> bool:
        name = f"CSQL_PROXY_{option.upper().replace('-', '_')}"
        # As a flag, in a shell's script, or as a parameter of the connection name.
        given = re.compile(rf"(--|[?&]){option}\b(?!=false)")
        return either(
            lambda: some(words, lambda word: given.search(word.text())),
            lambda: (value := variable(stack, pod, proxy, name)) and value.flag(),
        )

    with apart():
        if "initContainers" in proxy.path and proxy["restartPolicy"].text() != "Always":
            yield pod, "Its proxy is an init container that lacks restartPolicy Always."
    with apart():
        if not any(word.hint() == "-i" for word in words) and not has("auto-iam-authn"):
            yield pod, "Its proxy does not log in through IAM."
    if instance and both(
        lambda: not instance["settings.ipConfiguration.ipv4Enabled"].flag(True),
        lambda: not some(("private-ip", "psc", "auto-ip"), has),
    ):
        yield pod, "Its proxy looks for a public address, and the instance has none."


class Login(NamedTuple):
    instance: Resource
    namespace: str
    account: str
    upstream: str | None = None

    def faults(self, stack: Stack) -> Found:
        pods = iam.pods_as(stack, self.namespace, self.account)
        who = iam.acting_identity(stack, self.namespace, self.account, self.upstream)
        subject = named("ServiceAccount", self.namespace, self.account)
        if who.namespace:
            yield subject, f"It has no {gke.ACCOUNT_ANNOTATION} annotation, so it cannot log in."
            return
        with apart():
            if not iam.holds_on_account(stack, pods, gke.WORKLOAD_USER_ROLE, who):
                yield subject, f"It lacks {gke.WORKLOAD_USER_ROLE} on {who}."
        project = self.instance["project"].hint()
        for role in _ROLES:
            with apart():
                if not iam.holds(stack, who, [role, "roles/cloudsql.admin"], project):
                    yield subject, f"Its {who} lacks {role} on the project."
        if not some(stack.of("sql.User"), lambda user: self._is_user(stack, user, who)):
            yield self.instance, f"It has no CLOUD_IAM_SERVICE_ACCOUNT user for {who}."

    def _is_user(self, stack: Stack, user: Resource, who: iam.Identity) -> bool:
        return both(
            lambda: user["type"].text() == "CLOUD_IAM_SERVICE_ACCOUNT",
            lambda: stack.refers(user["instance"], self.instance),
            lambda: iam.stands_for(stack, user["name"], who),
            # PostgreSQL takes the email only without its suffix.
            lambda: not user["name"].hint().endswith(".gserviceaccount.com"),
        )
