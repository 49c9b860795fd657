"""A report as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from substrate_cli.doctor.findings import Need, Report, Status

_MARKS = {
    Status.OK: "ok",
    Status.WARNING: "warn",
    Status.FAILED: "FAIL",
    Status.UNCHECKED: "?",
}
_NEEDS = {Need.UPDATE: "an update", Need.NEW_NODES: "new nodes"}


def as_text(report: Report, context: str) -> Iterator[str]:
    subject = report.subject
    state = f"{subject.line.name} is installed" if subject.installed else "is not installed"
    yield f"{context} ({subject.reader.server}): Substrate {state}."
    yield ""
    for check, finding in report.findings:
        yield f"{_MARKS[finding.status]:<6}{check:<18}{_one_line(finding.detail)}"
        if finding.fix:
            yield f"{'':<24}Fix: {_one_line(finding.fix)}"
    yield ""
    yield _verdict(report)


def as_json(report: Report, context: str) -> dict[str, Any]:
    subject = report.subject
    return {
        "context": context,
        "server": subject.reader.server,
        "kubernetes": subject.kubernetes,
        "installed": subject.installed,
        "line": subject.line.name,
        "passed": report.passed,
        "needs": report.needs,
        "verdict": _verdict(report),
        "findings": [{"check": check, **each._asdict()} for check, each in report.findings],
    }


def _verdict(report: Report) -> str:
    subject = report.subject
    failed, unchecked = report.count(Status.FAILED), report.count(Status.UNCHECKED)
    if subject.installed:
        good, bad = "Substrate is healthy.", f"Substrate is not healthy: {failed} failed."
    else:
        good = f"The cluster can run Substrate {subject.wanted}."
        bad = f"The cluster cannot run Substrate {subject.wanted} as it is."
    if report.passed:
        return good

    sentences = [bad if failed else "Nothing failed, but that is no pass."]
    if Need.REBUILD in report.needs:
        sentences.append("The cluster has to be rebuilt.")
    elif report.needs:
        needs = " and ".join(_NEEDS[each] for each in report.needs)
        # What could not be read may yet call for one.
        sentences.append(f"It needs {needs}." if unchecked else f"It needs {needs}, not a rebuild.")
    if unchecked:
        sentences.append(f"{unchecked} could not be checked.")
    return " ".join(sentences)


def _one_line(text: str) -> str:
    """Some of it is the cluster's own words, which must not drive the terminal."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
