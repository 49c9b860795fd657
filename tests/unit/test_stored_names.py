"""URNs and cloud names are stored in users' states. If one changes, their resource is replaced.

`make generate` rewrites the lists. A line may be added freely; changing one needs an alias.
"""

from pathlib import Path

import pytest

from tests.support.stacks import STACKS, everything, plan

LISTS = Path(__file__).parents[1] / "stored_names"
CASES = (*STACKS, "everything")


def listing(case):
    lines = []
    for each in (everything() if case == "everything" else plan(case)).recording.resources:
        names = (each.inputs.get(key) for key in ("name", "accountId", "repositoryId"))
        lines.append(" ".join([each.urn, *filter(None, names)]) + "\n")
    return "".join(sorted(lines))


@pytest.mark.parametrize("case", CASES)
def test_urns_and_cloud_names_hold_steady(case):
    assert listing(case).splitlines() == (LISTS / f"{case}.txt").read_text().splitlines()


if __name__ == "__main__":
    for case in CASES:
        (LISTS / f"{case}.txt").write_text(listing(case))
