# yaml-language-server: $schema=schema.json
# AX v0.3.0 on Redis, which needs Substrate 0.2, beside Agent Sandbox.
# AX publishes no images for this release. docs/ax.md says how to build the three named below.
config:
  gcp:project: acme-agents-ax
  gcp:region: us-central1
  substrate-infra:cluster:
    version: "1.36"
    zone: us-central1-a
  substrate-infra:substrate:
    version: v0.2.0-gke.0
  substrate-infra:nodePools:
    workers: {machineType: c3-standard-4, minNodes: 1, maxNodes: 3}
  substrate-infra:registry:
    create: true
  substrate-infra:ax:
    enabled: true
    images:
      server: us-central1-docker.pkg.dev/acme-agents-ax/substrate-ax-redis/ax-server:v0.3.0
      controller: us-central1-docker.pkg.dev/acme-agents-ax/substrate-ax-redis/ax-controller:v0.3.0
      # Put your build's digest in place of the zeros.
      runner: us-central1-docker.pkg.dev/acme-agents-ax/substrate-ax-redis/ax-task-runner@sha256:0000000000000000000000000000000000000000000000000000000000000000
  substrate-infra:agentSandbox:
    enabled: true
    version: v1.0.6
    templates:
      python:
        image: registry.k8s.io/agent-sandbox/python-runtime-sandbox:v0.1.0
        port: 8888
