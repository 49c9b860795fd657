# yaml-language-server: $schema=schema.json
# Regional and highly available. Nothing that holds state can be deleted or replaced.
config:
  gcp:project: acme-agents-prod
  gcp:region: us-central1
  substrate-infra:cluster:
    version: "1.37"
    channel: regular
  substrate-infra:substrate:
    version: v1.0.1
    replicas: {api: 3, router: 2, egress: 2}
  substrate-infra:systemPool:
    minNodes: 3
    maxNodes: 6
  substrate-infra:nodePools:
    workers: {machineType: c3-standard-8, minNodes: 3, maxNodes: 12}
  substrate-infra:workerPools:
    default: {nodePool: workers, replicas: 6}
  substrate-infra:database:
    tier: db-custom-4-16384
    highAvailability: true
  substrate-infra:monitoring:
    enabled: true
