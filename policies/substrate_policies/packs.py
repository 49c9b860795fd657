"""The two packs."""

from typing import NamedTuple

from substrate_policies import hardening, prerequisites
from substrate_policies.rules import Rule, Topic


class Pack(NamedTuple):
    name: str
    about: str
    topics: tuple[Topic, ...]

    @property
    def rules(self) -> list[Rule]:
        return [rule for topic in self.topics for rule in topic.rules]


PACKS = {
    pack.name: pack
    for pack in (
        Pack("prerequisites", "All that Substrate cannot run without.", prerequisites.TOPICS),
        Pack("hardening", "All that loses data or lets someone in.", hardening.TOPICS),
    )
}
