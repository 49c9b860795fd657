name: substrate-infra
description: Agent Substrate on Google Kubernetes Engine
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
