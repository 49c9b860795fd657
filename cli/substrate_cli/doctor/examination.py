"""Working out what is installed, and running the checks that apply."""

from collections.abc import Iterator

from substrate_cli.doctor import prerequisites, rollouts, trust, workers
from substrate_cli.doctor.findings import Check, Finding, Report, Status, Subject, ok, warning
from substrate_cli.doctor.objects import name, version_of
from substrate_cli.doctor.reader import Reader, Unreadable
from substrate_infra.errors import UserError
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import pod_spec
from substrate_infra.releases.lines import LINE_1, LINES
from substrate_infra.releases.substrate import Release, line_of


def examine(reader: Reader, wanted: str | None) -> Report:
    """`wanted` is a version on one of the supported lines."""
    subject = _identify(reader, wanted)
    checks = _ALWAYS | (_AFTER_AN_INSTALL if subject.installed else _BEFORE_AN_INSTALL)
    findings = [(title, each) for title, check in checks.items() for each in _run(check, subject)]
    return Report(subject, findings)


def _identify(reader: Reader, wanted: str | None) -> Subject:
    try:
        kubernetes = str((reader.get("/version") or {}).get("gitVersion"))
        minor = prerequisites.minor_of(kubernetes)
        if minor is None:
            raise UserError(
                f"{reader.server} is not a Kubernetes API server.\n  Check the kubeconfig."
            )
        # Every user may ask what is served, and the lines differ in their resources' version.
        found = next((ln for ln in LINES if reader.serves(ln.crd_api_version, "workerpools")), None)
    except Unreadable as error:
        cause, fix = error.args
        raise UserError(f"{reader.server} refuses to be examined: {cause}\n  {fix}") from None
    if found:
        return Subject(reader, kubernetes, minor, found, True, wanted)
    release = Release(wanted or LINE_1.default_version)
    return Subject(reader, kubernetes, minor, release.line, False, release.version)


def _run(check: Check, subject: Subject) -> Iterator[Finding]:
    try:
        yield from check(subject)
    except Unreadable as error:
        cause, fix = error.args
        yield Finding(Status.UNCHECKED, f"Could not check: {cause}", fix)


def _release(subject: Subject) -> Iterator[Finding]:
    line = subject.line
    if subject.wanted and line_of(subject.wanted) is not line:
        yield warning(
            f"Substrate {line.name} is installed, and no upgrade leads to {subject.wanted}.",
            "Install that in a new stack. The checks here are for the installed line.",
        )
    for each in subject.reader.all("apps/v1", "deployments", ate.NAMESPACE):
        version = name(each) == ate.API and version_of(pod_spec(each)["containers"][0]["image"])
        if version and line_of(version) is line:
            yield ok(f"The control plane is Substrate {version}.")
        elif version:
            yield warning(
                f"The control plane is Substrate {version}, which is not on the {line.name} line.",
                f"Read these checks with care: they are for {line.name}.",
            )


_ALWAYS: dict[str, Check] = {
    "version": prerequisites.version,
    "certificate-apis": prerequisites.certificate_apis,
    "cluster-type": prerequisites.cluster_type,
    "prometheus": prerequisites.managed_prometheus,
    "node-versions": prerequisites.node_versions,
}
_BEFORE_AN_INSTALL: dict[str, Check] = {"node-labels": prerequisites.node_labels}
# In the order of an install, so that the first failure is the likeliest root of the rest.
_AFTER_AN_INSTALL: dict[str, Check] = {
    "release": _release,
    "ca": trust.authorities,
    "trust-bundles": trust.trust_bundles,
    "jobs": rollouts.jobs,
    "rollouts": rollouts.rollouts,
    "atelet": workers.atelets,
    "workers": workers.worker_pools,
}
