"""The Kubernetes components. Give each a provider for its cluster through `opts`."""

from substrate_infra.kubernetes.agent_sandbox import AgentSandbox
from substrate_infra.kubernetes.ate_system import AteSystem
from substrate_infra.kubernetes.ax import Ax
from substrate_infra.kubernetes.database_bootstrap import DatabaseBootstrap
from substrate_infra.kubernetes.key_pools import KeyPools
from substrate_infra.kubernetes.microvm import MicroVmRuntime
from substrate_infra.kubernetes.worker_pools import WorkerPools

__all__ = [
    "AgentSandbox",
    "AteSystem",
    "Ax",
    "DatabaseBootstrap",
    "KeyPools",
    "MicroVmRuntime",
    "WorkerPools",
]
