"""Substrate's PostgreSQL."""

import re
from functools import partial

from substrate_infra.facts import gke
from substrate_infra.facts import substrate as ate
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Faults, Found, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Unknown, apart, both, either, every, first, named, some
from substrate_policies.views import iam
from substrate_policies.views.install import UPSTREAM, api_setting, parts, templated
from substrate_policies.views.logins import (
    INSTANCE,
    Login,
    has_database,
    instance_at,
    is_postgres,
    proxy_faults,
    proxy_of,
)
from substrate_policies.views.pods import Pod, all_pods, arguments, image_parts

topic = Topic("Database")
_instances = kind(INSTANCE)
_FIRST_TO_DEFAULT_TO_PLUS = 16
_DATABASE_IN_DSN = re.compile(r"(?:\bdbname='?|^postgres(?:ql)?://[^/]*/)([\w-]+)")


@topic.stack(
    "database-declared",
    "critical",
    "Substrate keeps its actors, templates and policies in PostgreSQL.",
    f"Declare a Cloud SQL instance, and put its connection name in {ate.SQL_INSTANCE_VARIABLE}.",
)
def _(stack: Stack) -> Found:
    if not some(stack.of(INSTANCE), is_postgres):
        yield named(INSTANCE), "The stack has no PostgreSQL instance."
    elif (name := api_setting(stack, ate.SQL_INSTANCE_VARIABLE)) is None:
        yield named("ConfigMap", ate.NAMESPACE, ate.API_ENV), "It names no instance."
    elif not instance_at(stack, name):
        yield name.owner, "It names no PostgreSQL instance of this stack."


@topic.resource(
    "database-iam-login",
    "critical",
    _instances,
    "The API logs in through IAM, with no password.",
    f"Set the database flag {gke.SQL_IAM_FLAG} to on.",
)
def _(instance: Resource) -> Faults:
    def switches_on(flag: Value) -> bool:
        return flag["name"].text() == gke.SQL_IAM_FLAG and flag["value"].text() == "on"

    flags = instance["settings.databaseFlags"].items()
    if both(lambda: is_postgres(instance), lambda: not some(flags, switches_on)):
        yield "IAM login is off."


@topic.resource(
    "database-edition",
    "high",
    _instances,
    "PostgreSQL 16 and later defaults to Enterprise Plus, which takes only its own tiers.",
    "Set settings.edition to ENTERPRISE_PLUS for a db-perf-optimized tier, or else to ENTERPRISE.",
)
def _(instance: Resource) -> Faults:
    major = re.fullmatch(r"POSTGRES_([0-9]{1,3})", instance["databaseVersion"].text())
    if major:
        default = "ENTERPRISE_PLUS" if int(major[1]) >= _FIRST_TO_DEFAULT_TO_PLUS else "ENTERPRISE"
        edition, tier = instance["settings.edition"].text(default), instance["settings.tier"].text()
        if edition == "ENTERPRISE_PLUS" and tier.startswith(("db-custom-", "db-f1-", "db-g1-")):
            yield "Enterprise Plus refuses its tier."
        elif edition == "ENTERPRISE" and tier.startswith("db-perf-optimized-"):
            yield "The Enterprise edition refuses its tier."


@topic.stack(
    "database-peering",
    "high",
    "An instance gets a private address only in a network that has private services access.",
    "Add a servicenetworking.Connection, and make the instance depend on it.",
)
def _(stack: Stack) -> Found:
    if stack.of("compute.Network") and not stack.of("servicenetworking.Connection"):
        for instance in stack.of(INSTANCE):
            if instance["settings.ipConfiguration.privateNetwork"].given:
                yield instance, "The stack's network has no private services access."


@topic.stack(
    "database-login",
    "critical",
    "The API's pods act as a Google account, which has to be a user of Substrate's database.",
    "Add what is missing: the database, the annotation, the grant or the user.",
)
def _(stack: Stack) -> Found:
    with apart():
        instance = _instance(stack)
        with apart():
            if not _has_databases(stack, instance):
                # The name comes from a Secret, so it is not quoted.
                yield instance, f"It lacks the database that {ate.API} connects to."
        yield from Login(instance, ate.NAMESPACE, ate.API, UPSTREAM).faults(stack)
    api = iam.acting_identity(stack, ate.NAMESPACE, ate.API, UPSTREAM)
    for dsn in templated(stack, "database_user") if not api.namespace else ():
        with apart():
            if not _logs_in_as(stack, dsn, api):
                yield dsn.owner, f"Its {dsn.path[-1]} is not for the API's {api}."


@topic.stack(
    "database-proxy",
    "critical",
    "The API connects to a Cloud SQL proxy in its own pod, which does the IAM login.",
    "Give the API's pod a cloud-sql-proxy sidecar, with --auto-iam-authn and --private-ip.",
)
def _(stack: Stack) -> Found:
    instance = None
    with apart():
        instance = _instance(stack)
    for pod in parts(stack, ate.API):
        if proxy := proxy_of(pod):
            yield from proxy_faults(stack, pod, proxy, instance)
        else:
            yield pod, "It has no Cloud SQL proxy."


@topic.stack(
    "database-privileges",
    "high",
    "A new IAM user may create nothing, so the API's first migration fails.",
    "Run upstream's one-time SQL from a Job. Waive this if it is run another way.",
)
def _(stack: Stack) -> Found:
    def runs_sql(pod: Pod) -> bool:
        return pod.resource.kind == "Job" and some(pod.containers, _is_psql)

    if not either(
        lambda: stack.of("sql.ProvisionScript"),
        lambda: any(user["databaseRoles"].given for user in stack.of("sql.User")),
        lambda: some(all_pods(stack), runs_sql),
    ):
        stack.confirm_absence()
        yield named("sql.Database", ate.DATABASE), "Nothing gives the API's user its privileges."


def _is_psql(container: Value) -> bool:
    return either(
        lambda: image_parts(container["image"].text())[0].startswith("postgres"),
        lambda: some(arguments(container), lambda word: "psql" in word.text()),
    )


def _instance(stack: Stack) -> Resource:
    name = api_setting(stack, ate.SQL_INSTANCE_VARIABLE)
    found = instance_at(stack, name) if name else first(stack.of(INSTANCE), is_postgres)
    if found is None:
        raise Unknown(named(INSTANCE), "Substrate's instance is not in this stack.")
    return found


def _has_databases(stack: Stack, instance: Resource) -> bool:
    def names(dsn: Value, database: Resource) -> bool:
        # Where the string is unknown, upstream's name is taken on trust and no other is refused.
        if dsn.unknown and (
            database in stack.sources(dsn, database.kind) or database["name"].hint() == ate.DATABASE
        ):
            return True
        return database["name"].text() in (_DATABASE_IN_DSN.findall(dsn.text()) or [ate.DATABASE])

    return both(
        lambda: has_database(stack, instance, lambda _: True),
        lambda: every(
            templated(stack, "database_user"),
            lambda dsn: has_database(stack, instance, partial(names, dsn)),
        ),
    )


def _logs_in_as(stack: Stack, dsn: Value, who: iam.Identity) -> bool:
    if dsn.unknown and (users := stack.sources(dsn, "sql.User")):
        return some(users, lambda user: iam.stands_for(stack, user["name"], who))
    if dsn.unknown:
        return iam.stands_for(stack, dsn, who)
    # As `user=NAME`, or in a URL, where the @ of the name is escaped.
    words = re.split(r"[\s='\"/:?&]", dsn.text())
    names = (
        word.partition("@")[0].replace("%40", "@") if "%40" in word else word for word in words
    )
    return any(each and each.covers(who) for each in map(iam.parse_identity, names))
