"""A plan's resources as a tree, by component and roughly in the order that they are built."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from substrate_cli.plan import Resource


def short_type(token: str) -> str:
    """`container.Cluster` for `gcp:container/cluster:Cluster`; a Kubernetes kind by itself."""
    package, _, rest = token.partition(":")
    module, _, kind = rest.rpartition(":")
    if package in ("kubernetes", "substrate-infra"):
        return kind
    if package == "pulumi":
        return f"{kind}.Provider" if module == "providers" else kind
    module = module.partition("/")[0]
    return f"{package if module == 'index' else module}.{kind}"


def tree(resources: Sequence[Resource]) -> Iterator[str]:
    depth: dict[str, int] = {}
    children: dict[str | None, list[Resource]] = defaultdict(list)
    # A resource is registered only after all that it depends on.
    for each in resources:
        depth[each.urn] = 1 + max((depth.get(urn, 0) for urn in each.dependencies), default=0)
        children[each.parent].append(each)

    def finish(resource: Resource) -> tuple[int, str, str]:
        inner = (finish(child)[0] for child in children.get(resource.urn, ()))
        return max(inner, default=depth[resource.urn]), resource.type, resource.name

    def lines(resource: Resource, first: str, rest: str) -> Iterator[str]:
        mark = "  (protected)" if resource.custom and resource.options.get("protect") else ""
        yield f"{first}{short_type(resource.type)} {resource.name}{mark}"
        below = sorted(children.get(resource.urn, ()), key=finish)
        for child in below:
            branch, trunk = ("└─ ", "   ") if child is below[-1] else ("├─ ", "│  ")
            yield from lines(child, rest + branch, rest + trunk)

    for root in sorted(children[None], key=finish):
        yield from lines(root, "", "")
