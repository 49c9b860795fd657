"""Finding resources in a recording, and asking what waits for what."""

from functools import cache

from substrate_cli.plan import Recording, Resource
from substrate_cli.tree import short_type


class Graph:
    def __init__(self, recording: Recording):
        self.recording = recording
        self.outputs = recording.outputs
        self.by_urn = {each.urn: each for each in recording.resources}
        self.resources = [each for each in recording.resources if each.custom]
        self.objects = [each for each in self.resources if each.type.startswith("kubernetes:")]
        self._ancestors = cache(self._find_ancestors)

    def all(self, kind: str) -> list[Resource]:
        """By the type as `plan` prints it: `container.NodePool`, or `Deployment`."""
        return [each for each in self.resources if short_type(each.type) == kind]

    def one(self, kind: str, name: str | None = None, namespace: str | None = None) -> Resource:
        """`name` is the one in the cloud or the cluster."""
        found = [
            each
            for each in self.all(kind)
            for metadata in [each.inputs.get("metadata") or each.inputs]
            if name in (None, metadata.get("name"))
            and namespace in (None, metadata.get("namespace"))
        ]
        assert len(found) == 1, f"{len(found)} resources are {kind} {name}"
        return found[0]

    def pod(self, kind: str, name: str) -> dict:
        return self.one(kind, name).inputs["spec"]["template"]["spec"]

    def waits(self, later: Resource, earlier: Resource) -> bool:
        return earlier.urn in self._ancestors(later.urn)

    def _find_ancestors(self, urn: str) -> frozenset[str]:
        direct = self.by_urn[urn].dependencies
        known = [each for each in direct if each in self.by_urn]
        return frozenset(direct).union(*map(self._ancestors, known))
