"""Compute Engine machine types: their size, their disks, and whether workers run on them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_PERSISTENT = ("pd-balanced", "pd-ssd", "pd-standard")
_SSD = ("pd-balanced", "pd-ssd")
_HYPERDISK = ("hyperdisk-balanced",)
DISK_TYPES = _PERSISTENT + _HYPERDISK

SMALLEST_WORKER_CPUS = 4

# What GKE's own DaemonSets and atelet request on every node, rounded up.
_DAEMON_CPUS = 0.6
_DAEMON_MEMORY_GIB = 1.0


@dataclass(frozen=True)
class Series:
    gib_per_cpu: Mapping[str, float]
    disks: tuple[str, ...]
    sizes: tuple[int, ...] = ()
    """The vCPU counts of its predefined types. The largest may exist in only some shapes."""
    nests: bool = False
    """Has nested virtualization."""
    arm: bool = False


def _shapes(standard: float, highmem: float, highcpu: float) -> dict[str, float]:
    return {"standard": standard, "highmem": highmem, "highcpu": highcpu}


_TO_32 = (2, 4, 8, 16, 32)
_TO_80 = (*_TO_32, 48, 64, 80)

SERIES = {
    "e2": Series(_shapes(4, 8, 1), _PERSISTENT, _TO_32),
    "n1": Series(_shapes(3.75, 6.5, 0.9), _PERSISTENT, (1, *_TO_32, 64, 96), nests=True),
    "n2": Series(_shapes(4, 8, 1), _PERSISTENT, (*_TO_80, 96, 128), nests=True),
    "n2d": Series(_shapes(4, 8, 1), _PERSISTENT, (*_TO_80, 96, 128, 224)),
    "n4": Series(_shapes(4, 8, 2), _HYPERDISK, _TO_80, nests=True),
    "n4d": Series(_shapes(4, 8, 2), _HYPERDISK, (*_TO_80, 96), nests=True),
    "c2": Series({"standard": 4}, _PERSISTENT, (4, 8, 16, 30, 60), nests=True),
    "c2d": Series(_shapes(4, 8, 2), _PERSISTENT, (*_TO_32, 56, 112)),
    "c3": Series(_shapes(4, 8, 2), _SSD + _HYPERDISK, (4, 8, 22, 44, 88, 176), nests=True),
    "c3d": Series(_shapes(4, 8, 2), _SSD + _HYPERDISK, (4, 8, 16, 30, 60, 90, 180, 360)),
    "c4": Series(
        _shapes(3.75, 7.75, 2), _HYPERDISK, (*_TO_32, 24, 48, 96, 144, 192, 288), nests=True
    ),
    "c4d": Series(_shapes(3.875, 7.875, 1.875), _HYPERDISK, (*_TO_32, 48, 64, 96, 192, 384)),
    "t2d": Series({"standard": 4}, _PERSISTENT, (1, *_TO_32, 48, 60)),
    "t2a": Series({"standard": 4}, _PERSISTENT, arm=True),
    "c4a": Series(_shapes(4, 8, 2), _HYPERDISK, arm=True),
    "n4a": Series(_shapes(4, 8, 2), _HYPERDISK, arm=True),
}

_PREDEFINED = re.compile(r"([a-z]\d[a-z]?)-([a-z]+)-(\d{1,3})(-lssd)?(-metal)?", re.ASCII)
_CUSTOM = re.compile(r"(?:([a-z]\d[a-z]?)-)?custom-(\d{1,3})-(\d{1,7})(-ext)?", re.ASCII)
_SHARED_CORE = {"e2-micro": (0.25, 1), "e2-small": (0.5, 2), "e2-medium": (1, 4)}


@dataclass(frozen=True)
class Machine:
    series: str
    cpus: float
    memory_gib: float
    metal: bool = False
    custom: bool = False

    @property
    def disks(self) -> tuple[str, ...]:
        return _HYPERDISK if self.metal else SERIES[self.series].disks

    @property
    def arm(self) -> bool:
        return SERIES[self.series].arm

    @property
    def sizes(self) -> list[int]:
        return sorted(SERIES[self.series].sizes)

    @property
    def runs_workers(self) -> bool:
        """Google supports neither E2 nor Arm for workers, even under gVisor."""
        return self.series != "e2" and not self.arm and self.cpus >= SMALLEST_WORKER_CPUS

    @property
    def runs_microvms(self) -> bool:
        """Bare metal has KVM of its own; a virtual machine needs nested virtualization."""
        return self.runs_workers and (self.metal or SERIES[self.series].nests)

    @property
    def free_cpus(self) -> float:
        """What pods can request, after the DaemonSets and what GKE 1.36 reserves (later, less)."""
        reserved = _tiered(self.cpus, ((1, 0.06), (1, 0.01), (2, 0.005)), rest=0.0025)
        return self.cpus - reserved - _DAEMON_CPUS

    @property
    def free_memory_gib(self) -> float:
        tiers = ((4, 0.25), (4, 0.2), (8, 0.1), (112, 0.06))
        eviction_threshold = 0.1
        reserved = _tiered(self.memory_gib, tiers, rest=0.02) + eviction_threshold
        return self.memory_gib - reserved - _DAEMON_MEMORY_GIB


def machine(machine_type: str) -> Machine | None:
    """The machine of that name, or None if it belongs to no series in the table."""
    if machine_type in _SHARED_CORE:
        return Machine("e2", *_SHARED_CORE[machine_type])
    if match := _CUSTOM.fullmatch(machine_type):
        series, cpus = match[1] or "n1", int(match[2])
        return (
            Machine(series, cpus, int(match[3]) / 1024, custom=True) if series in SERIES else None
        )
    match = _PREDEFINED.fullmatch(machine_type)
    if not match or match[1] not in SERIES or match[2] not in SERIES[match[1]].gib_per_cpu:
        return None
    cpus = int(match[3])
    return Machine(match[1], cpus, cpus * SERIES[match[1]].gib_per_cpu[match[2]], bool(match[5]))


def _tiered(amount: float, tiers: tuple[tuple[int, float], ...], rest: float) -> float:
    total = 0.0
    for width, share in tiers:
        total += min(amount, width) * share
        amount = max(amount - width, 0)
    return total + amount * rest
