"""Logging in to Cloud SQL through its proxy, as Substrate's API and AX's server both do."""

from typing import NamedTuple

from substrate_infra.facts import gke
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Found
from substrate_policies.stack import Stack
from substrate_policies.unknowns import apart, both, first, named, some
from substrate_policies.views import iam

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


class Login(NamedTuple):
    instance: Resource
    database: str
    namespace: str
    account: str
    upstream: str | None = None

    def faults(self, stack: Stack) -> Found:
        with apart():
            if not some(stack.of("sql.Database"), lambda each: self._is_database(stack, each)):
                # The name may come from a Secret, so it is not quoted.
                yield self.instance, f"It lacks the database that {self.account} connects to."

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

    def _is_database(self, stack: Stack, database: Resource) -> bool:
        return both(
            lambda: database["name"].text() == self.database,
            lambda: stack.refers(database["instance"], self.instance),
        )

    def _is_user(self, stack: Stack, user: Resource, who: iam.Identity) -> bool:
        return both(
            lambda: user["type"].text() == "CLOUD_IAM_SERVICE_ACCOUNT",
            lambda: stack.refers(user["instance"], self.instance),
            lambda: iam.stands_for(stack, user["name"], who),
            # PostgreSQL takes the email only without its suffix.
            lambda: not user["name"].hint().endswith(".gserviceaccount.com"),
        )
