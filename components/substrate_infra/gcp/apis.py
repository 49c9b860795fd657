"""The project's APIs."""

import pulumi
import pulumi_gcp as gcp

from substrate_infra.component import Component
from substrate_infra.config.settings import Settings

APIS = (
    "artifactregistry",
    "cloudresourcemanager",
    "cloudtrace",
    "compute",
    "container",
    "iam",
    "iamcredentials",
    "logging",
    "monitoring",
    "networkconnectivity",
    "servicenetworking",
    "serviceusage",
    "sqladmin",
    "storage",
    "telemetry",
)


class ProjectApis(Component):
    def __init__(
        self, name: str, settings: Settings, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("ProjectApis", name, settings, opts)
        self.services = {
            api: gcp.projects.Service(
                f"{name}-{api}",
                project=settings.project,
                service=f"{api}.googleapis.com",
                # Something else in the project may have come to use it.
                disable_on_destroy=False,
                opts=self.child(),
            )
            for api in APIS
        }
        self.register_outputs({})

    def of(self, *apis: str) -> list[pulumi.Resource]:
        return [self.services[api] for api in apis]
