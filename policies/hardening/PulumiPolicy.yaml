description: All that loses data or lets someone in
runtime:
  name: python
  options:
    virtualenv: ../../.venv
