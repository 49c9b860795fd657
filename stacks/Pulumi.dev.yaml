# yaml-language-server: $schema=schema.json
# Zonal and disposable: `pulumi destroy` removes everything, data included.
config:
  gcp:project: acme-agents-dev
  gcp:region: us-central1
  substrate-infra:deletionProtection: false
  substrate-infra:cluster:
    version: "1.36"
    zone: us-central1-a
  substrate-infra:substrate:
    version: v1.0.1
  substrate-infra:nodePools:
    workers: {machineType: c3-standard-4, minNodes: 1, maxNodes: 3}
  substrate-infra:database:
    tier: db-custom-1-3840
