"""Checks of zones, address ranges, existing infrastructure and the database."""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import IPv4Network
from itertools import combinations
from typing import TYPE_CHECKING

from pydantic.alias_generators import to_camel

from substrate_infra.config.problems import Problem
from substrate_infra.facts import gke

if TYPE_CHECKING:
    from substrate_infra.config.settings import Settings

# No subnet may use these, and GKE keeps 172.17.0.0/16 for the container runtime.
_UNUSABLE = tuple(
    map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.17.0.0/16", "224.0.0.0/4"))
)
_RESERVED_PER_SUBNET = 4


def zones_are_in_the_region(settings: Settings) -> Iterator[Problem]:
    zones = {f"{key}.zones": pool.zones for key, pool in settings.pools_by_key.items()}
    zones["cluster.zone"] = [settings.cluster.zone] if settings.cluster.zone else []
    for key, listed in zones.items():
        for zone in listed:
            if zone.rpartition("-")[0] != settings.region:
                yield Problem(
                    key,
                    f"{zone} is outside the region {settings.region}.",
                    f"Use a zone such as {settings.region}-b, or change gcp:region.",
                    reads=("region",),
                )


def ranges_are_apart(settings: Settings) -> Iterator[Problem]:
    ranges = settings.network.ranges
    for (first, one), (second, other) in combinations(ranges.items(), 2):
        if one.overlaps(other):
            yield Problem(
                f"network.{first}",
                f"{one} overlaps network.{second}, {other}.",
                "Give each its own range.",
                reads=(f"network.{second}",),
            )
    for key, network in ranges.items():
        for unusable in filter(network.overlaps, _UNUSABLE):
            yield Problem(
                f"network.{key}",
                f"{network} overlaps {unusable}, which a GKE network cannot use.",
                "Use a range within 10.0.0.0/8.",
            )


def ranges_are_large_enough(settings: Settings) -> Iterator[Problem]:
    # An upgrade adds a node to a pool before it takes one away.
    nodes = sum(pool.max_nodes + 1 for pool in settings.pools_by_key.values())
    purpose = f"the {nodes} nodes that the pools can reach, with one spare each"
    needs = {
        "nodeRange": (nodes + _RESERVED_PER_SUBNET, purpose),
        "podRange": (nodes * gke.POD_ADDRESSES_PER_NODE, purpose),
        "serviceRange": (64, "the Services of GKE and Substrate"),
        "databaseRange": (256, "Cloud SQL"),
    }
    for key, network in settings.network.ranges.items():
        addresses, user = needs[key]
        if network.num_addresses < addresses:
            yield Problem(
                f"network.{key}",
                f"{network} is too small for {user}.",
                f"Use a /{32 - (addresses - 1).bit_length()} or larger.",
            )
    if settings.network.ranges and settings.network.service_range.prefixlen < 16:
        yield Problem("network.serviceRange", "GKE takes nothing larger than a /16.", "Use a /20.")


def existing_infrastructure_is_described(settings: Settings) -> Iterator[Problem]:
    network, cluster = settings.network, settings.cluster
    if cluster.existing and not network.existing:
        yield Problem(
            "network.existing",
            "An existing cluster has a VPC already, and the database has to join it.",
            "Name that network and subnet here.",
        )
    if network.existing and not cluster.existing and not network.existing.pod_range_name:
        yield Problem(
            "network.existing.podRangeName",
            "The cluster needs a secondary range of the subnet for its pods.",
            "Name one. The stack never changes a subnet that it does not own.",
            reads=("cluster.existing",),
        )
    idle = {
        "network": network.model_fields_set - {"existing"} if network.existing else set(),
        "cluster": cluster.model_fields_set & {"channel", "maintenance_start"}
        if cluster.existing
        else set(),
    }
    for section, fields in idle.items():
        for field in sorted(fields):
            yield Problem(
                f"{section}.{to_camel(field)}",
                f"This has no effect on an existing {section}.",
                "Remove it.",
            )


def edition_offers_the_tier(settings: Settings) -> Iterator[Problem]:
    database = settings.database
    if database.edition not in (None, database.edition_of_tier):
        yield Problem(
            "database.edition",
            f"The {database.edition} edition does not offer {database.tier}.",
            "Use db-custom-* with enterprise and db-perf-optimized-N-* with enterprise_plus, "
            "or leave the edition out.",
            reads=("database.tier",),
        )


CHECKS = (
    zones_are_in_the_region,
    ranges_are_apart,
    ranges_are_large_enough,
    existing_infrastructure_is_described,
    edition_offers_the_tier,
)
