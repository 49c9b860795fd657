description: All that Agent Substrate cannot run without
runtime:
  name: python
  options:
    virtualenv: ../../.venv
