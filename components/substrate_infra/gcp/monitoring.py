"""One dashboard, and an alert on each of its charts."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import pulumi
import pulumi_gcp as gcp

from substrate_infra.component import Component
from substrate_infra.config.settings import Settings
from substrate_infra.facts import substrate as ate

_SERVER_FAULTS = "INTERNAL|UNAVAILABLE|DATA_LOSS|UNKNOWN|DEADLINE_EXCEEDED|UNIMPLEMENTED"


class Signal(NamedTuple):
    key: str
    title: str
    query: str
    above: float
    advice: str


class Monitoring(Component):
    APIS = ("monitoring",)

    def __init__(
        self, name: str, settings: Settings, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("Monitoring", name, settings, opts)
        signals = list(_signals(settings))
        widgets = [
            {
                "title": signal.title,
                "xyChart": {
                    "dataSets": [
                        {"plotType": "LINE", "timeSeriesQuery": {"prometheusQuery": signal.query}}
                    ]
                },
            }
            for signal in signals
        ]
        dashboard = {
            "displayName": f"Agent Substrate ({settings.name})",
            "gridLayout": {"columns": "2", "widgets": widgets},
        }
        gcp.monitoring.Dashboard(
            name, project=settings.project, dashboard_json=json.dumps(dashboard), opts=self.child()
        )
        for signal in signals:
            gcp.monitoring.AlertPolicy(
                f"{name}-{signal.key}",
                project=settings.project,
                display_name=f"{settings.names.base}: {signal.title}",
                combiner="OR",
                conditions=[
                    {
                        "display_name": f"{signal.title} above {signal.above}",
                        "condition_prometheus_query_language": {
                            "query": f"({signal.query}) > {signal.above}",
                            "duration": "600s",
                            "evaluation_interval": "60s",
                            # A metric does not exist until its first sample.
                            "disable_metric_validation": True,
                        },
                    }
                ],
                documentation={"content": signal.advice, "mime_type": "text/markdown"},
                notification_channels=settings.monitoring.notification_channels,
                opts=self.child(),
            )
        self.register_outputs({})


def _signals(settings: Settings) -> Iterator[Signal]:
    def rate(metric: str, *matchers: str) -> str:
        api = f'cluster="{settings.cluster_name}", top_level_controller_name="{ate.API}"'
        return f"""rate({{"{metric}", {", ".join([api, *matchers])}}}[5m])"""

    calls, operations = "rpc.server.call.duration", "ate.actor.lifecycle.operation.duration"
    faults = rate(f"{calls}_count", f'"rpc.response.status_code"=~"{_SERVER_FAULTS}"')
    resume = '"ate.actor.operation.name"="resume"'
    yield Signal(
        "api-errors",
        "Share of API calls that fail",
        f"sum({faults}) / sum({rate(f'{calls}_count')})",
        0.05,
        f"Read the logs of `{ate.API}` and run `substrate-infra doctor`.",
    )
    yield Signal(
        "resume-latency",
        "Seconds to resume an actor, 95th percentile",
        f"histogram_quantile(0.95, sum by (le) ({rate(f'{operations}_bucket', resume)}))",
        10,
        "Look for large snapshots, slow image pulls and busy workers.",
    )
    # A worker's own state counts only its actor slots, and misses full CPU or memory.
    refused = rate(f"{operations}_count", resume, '"error.type"="ResourceExhausted"')
    yield Signal(
        "worker-saturation",
        "Resumes a second that find no worker",
        f"sum({refused})",
        0,
        "Raise the worker pool's `replicas`, and its node pool's `maxNodes`.",
    )

    instance = f'database_id="{settings.project}:{settings.names.base}"'
    for resource, title, setting in (
        ("cpu", "CPU", "tier"),
        ("memory", "memory", "tier"),
        ("disk", "disk", "diskSizeGb"),
    ):
        yield Signal(
            f"database-{resource}",
            f"Share of the database's {title} in use",
            f"max(cloudsql_googleapis_com:database_{resource}_utilization{{{instance}}})",
            0.9,
            f"Raise `database.{setting}`.",
        )

    if settings.ax.enabled and settings.line.ax.store == "redis":
        pod = (
            f'cluster_name="{settings.cluster_name}", namespace_name="{ate.AX_NAMESPACE}", '
            f'pod_name="{ate.AX_REDIS}-0"'
        )
        resident = f'{pod}, memory_type="non-evictable"'
        yield Signal(
            "redis-memory",
            "Share of Redis's maxmemory in use",
            # `maxmemory` is half the container's limit.
            f"2 * max(kubernetes_io:container_memory_limit_utilization{{{resident}}})",
            0.8,
            "Raise `ax.redis.memory`. AX never trims its stream, and a full Redis refuses writes.",
        )
        yield Signal(
            "redis-disk",
            "Share of Redis's volume in use",
            f'max(kubernetes_io:pod_volume_utilization{{{pod}, volume_name="data"}})',
            0.8,
            "Raise `ax.redis.storage`.",
        )
