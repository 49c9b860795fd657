"""Buckets and the database."""

from substrate_policies.model import Resource, Value
from substrate_policies.rules import Faults, Topic, kind
from substrate_policies.unknowns import apart, either, some
from substrate_policies.views.logins import INSTANCE, is_postgres

topic = Topic("Buckets and the database")
_buckets, _instances = kind("storage.Bucket"), kind(INSTANCE)


@topic.resource(
    "bucket-keeps-snapshots",
    "critical",
    _buckets,
    "An actor may stay suspended for any time, and its snapshot is its only copy.",
    "Remove the rule. Waive this for a bucket that holds no snapshots.",
)
def _(bucket: Resource) -> Faults:
    for rule in bucket["lifecycleRules"].items():
        with apart():
            if rule["action.type"].text() == "Delete" and not _spares_live(rule["condition"]):
                yield "A lifecycle rule deletes live objects."


@topic.resource(
    "bucket-not-public",
    "critical",
    _buckets,
    "A snapshot holds an actor's memory, with any credential that was in it.",
    "Set publicAccessPrevention to enforced.",
)
def _(bucket: Resource) -> Faults:
    if bucket["publicAccessPrevention"].text() != "enforced":
        yield "Nothing prevents public access."


@topic.resource(
    "bucket-uniform-access",
    "high",
    _buckets,
    "Object ACLs get around IAM, and narrowed tokens work only with uniform access.",
    "Set uniformBucketLevelAccess to true.",
)
def _(bucket: Resource) -> Faults:
    if not bucket["uniformBucketLevelAccess"].flag():
        yield "It allows ACLs on objects."


@topic.resource(
    "database-private",
    "critical",
    _instances,
    "Whoever can write to the database controls every actor.",
    "Set settings.ipConfiguration.ipv4Enabled to false, and give it a privateNetwork.",
)
def _(instance: Resource) -> Faults:
    addresses = instance["settings.ipConfiguration"]
    if addresses["ipv4Enabled"].flag(True):
        yield "It has a public address."
    elif not addresses["privateNetwork"].given and not addresses["pscConfigs"].given:
        yield "It has no private address either, which Cloud SQL refuses."


@topic.resource(
    "database-encrypted",
    "medium",
    _instances,
    "By default Cloud SQL also takes connections in clear text.",
    "Set settings.ipConfiguration.sslMode to ENCRYPTED_ONLY.",
)
def _(instance: Resource) -> Faults:
    modes = ("ENCRYPTED_ONLY", "TRUSTED_CLIENT_CERTIFICATE_REQUIRED")
    if not either(
        lambda: instance["settings.ipConfiguration.sslMode"].text() in modes,
        lambda: instance["settings.connectorEnforcement"].text() == "REQUIRED",
    ):
        yield "It takes unencrypted connections."


@topic.resource(
    "database-backed-up",
    "critical",
    _instances,
    "Snapshots are useless without the rows that say whose they are.",
    "Switch on enabled and pointInTimeRecoveryEnabled in settings.backupConfiguration.",
)
def _(instance: Resource) -> Faults:
    # A replica cannot have backups of its own.
    if instance["masterInstanceName"].given:
        return
    backups = instance["settings.backupConfiguration"]
    with apart():
        if not backups["enabled"].flag():
            yield "It has no backups."
            return
    if not backups["pointInTimeRecoveryEnabled"].flag() and is_postgres(instance):
        yield "It has no point-in-time recovery."


def _spares_live(condition: Value) -> bool:
    """Each of these conditions matches only versions that have been replaced or deleted."""
    return either(
        lambda: condition["withState"].text() == "ARCHIVED",
        lambda: condition["noncurrentTimeBefore"].text(),
        lambda: some(
            ("numNewerVersions", "daysSinceNoncurrentTime"),
            lambda key: condition[key].number(0) > 0,
        ),
    )
