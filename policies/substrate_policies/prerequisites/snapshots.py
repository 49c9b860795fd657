"""The snapshot bucket, and who may use it."""

from collections.abc import Iterator

from substrate_infra.facts import substrate as ate
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Found, Topic
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Unknown, apart, first, named
from substrate_policies.views import iam
from substrate_policies.views.install import UPSTREAM, line, templated
from substrate_policies.views.pods import apps, setting

topic = Topic("Snapshots")
_BUCKET = "storage.Bucket"
_TOKEN_CREATOR = "roles/iam.serviceAccountTokenCreator"


@topic.stack(
    "snapshot-bucket",
    "critical",
    "A suspended actor exists only as its snapshot in a bucket.",
    "Declare the bucket, and give its gs:// address as the snapshot location.",
)
def _(stack: Stack) -> Found:
    if not stack.of(_BUCKET):
        yield named(_BUCKET), "The stack has no bucket."
        return
    for location in _locations(stack):
        with apart():
            if not location.unknown and not location.text().startswith("gs://"):
                yield location.owner, "Its snapshot location is not a gs:// address."
            elif not _bucket_at(stack, location):
                yield location.owner, "Its snapshot location is in no bucket of this stack."


@topic.stack(
    "snapshot-grants",
    "critical",
    "Without these grants, every suspend and resume fails with a 403.",
    "Add a storage.BucketIAMMember with that role and member.",
)
def _(stack: Stack) -> Found:
    users = []
    with apart():
        users.append(iam.acting_identity(stack, ate.NAMESPACE, ate.API, UPSTREAM))
    with apart():
        users += _transfer_accounts(stack) if line(stack).transfer_account else [_atelet(stack)]
    for bucket in _snapshot_buckets(stack, users):
        for who in users:
            for role in ate.SNAPSHOT_ROLES:
                with apart():
                    if not iam.holds_on_bucket(stack, who, role, bucket):
                        yield bucket, f"It does not grant {role} to {who}."


@topic.stack(
    "snapshot-transfer",
    "critical",
    "From 1.0, the API hands each actor a narrowed token of a transfer account.",
    f"Name an account in the API's settings, and give the API {_TOKEN_CREATOR} on it.",
)
def _(stack: Stack) -> Found:
    for value in templated(stack, "transfer_account"):
        account = iam.identity(stack, value)
        if account is None or account.namespace:
            yield value.owner, "Its transfer account is not the email of a Google account."
            continue
        api = iam.acting_identity(stack, ate.NAMESPACE, ate.API, UPSTREAM)
        if not iam.holds_on_account(stack, api, _TOKEN_CREATOR, account):
            yield value.owner, f"The API, as {api}, cannot get tokens of {account}."


@topic.stack(
    "microvm-assets",
    "critical",
    "atelet downloads the files that a microVM boots from under its own identity.",
    "Grant atelet roles/storage.objectViewer on the bucket.",
)
def _(stack: Stack) -> Found:
    for config in stack.of("SandboxConfig"):
        with apart():
            for url in _asset_urls(config):
                # A bucket that is not the stack's may well be public.
                bucket = _bucket_at(stack, url)
                role = "roles/storage.objectViewer"
                if bucket and not iam.holds_on_bucket(stack, _atelet(stack), role, bucket):
                    yield bucket, f"atelet cannot read the assets of {config.label} from it."


def _asset_urls(config: Resource) -> Iterator[Value]:
    if config["spec.sandboxClass"].text() == "microvm":
        for version in (config["spec"], *config["spec.versions"].items()):
            for assets in version["assets"].entries().values():
                yield from (asset["url"] for asset in assets.entries().values())


def _atelet(stack: Stack) -> iam.Identity:
    # Upstream does not annotate this account, so a plan without its objects loses nothing.
    return iam.acting_identity(stack, ate.NAMESPACE, ate.ATELET)


def _transfer_accounts(stack: Stack) -> list[iam.Identity]:
    found = (iam.identity(stack, value) for value in templated(stack, "transfer_account"))
    return [each for each in found if each]


def _locations(stack: Stack) -> list[Value]:
    """The API's on 1.x. On 0.2 each template has its own, and AX's controller writes those."""
    controllers = apps(stack, ate.AX_CONTROLLER, ate.AX_NAMESPACE)
    of_ax = (setting(stack, pod, ate.AX_SNAPSHOTS_VARIABLE) for pod in controllers)
    return [*templated(stack, "snapshot_location"), *filter(None, of_ax)]


def _bucket_at(stack: Stack, location: Value) -> Resource | None:
    return first(stack.of(_BUCKET), lambda bucket: stack.refers(location, bucket, iam.bucket_in))


def _snapshot_buckets(stack: Stack, users: list[iam.Identity]) -> list[Resource]:
    def granted(bucket: Resource) -> int:
        count = 0
        for who in users:
            for role in ate.SNAPSHOT_ROLES:
                with apart():
                    count += iam.holds_on_bucket(stack, who, role, bucket)
        return count

    if locations := _locations(stack):
        buckets = [bucket for each in locations if (bucket := _bucket_at(stack, each))]
    else:
        # Nothing names the bucket, so take the one that comes closest.
        buckets = sorted(stack.of(_BUCKET), key=granted)[-1:]
    if not buckets:
        raise Unknown(named(_BUCKET), "The snapshot bucket is not in this stack.")
    return buckets
