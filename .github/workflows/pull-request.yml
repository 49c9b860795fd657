name: Pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    # Naming the shell turns pipefail on.
    shell: bash

jobs:
  # Has no credentials, so it is safe for pull requests from forks.
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          # The merge commit and its first parent, which is the base branch.
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt
      - name: Fetch upstream, then plan and check every stack
        run: |
          .venv/bin/substrate-infra plan --all --fetch --strict --against HEAD^1 \
            --format markdown | tee plan.md "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: plan
          path: plan.md
      - if: ${{ !cancelled() && hashFiles('Makefile') != '' }}
        uses: mamba-org/setup-micromamba@v2
      - name: Run the tests, in a project that has them
        if: ${{ !cancelled() && hashFiles('Makefile') != '' }}
        run: make test

  # A job of its own, so that the token which can write never meets the pull request's code.
  comment:
    needs: plan
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: plan
      - name: Post the plan
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          [ -s plan.md ] || echo "The plan failed. Its job's log says why." > plan.md
          # A comment holds 65,536 characters. The job summary has the rest.
          head -c 60000 plan.md | gh pr comment "$NUMBER" --body-file - --edit-last --create-if-none

  # Off until the repository has the variables WORKLOAD_IDENTITY_PROVIDER, PREVIEW_SERVICE_ACCOUNT,
  # PULUMI_BACKEND_URL and PREVIEW_STACKS, which is a JSON list such as ["dev"].
  preview:
    if: >-
      vars.WORKLOAD_IDENTITY_PROVIDER != '' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    # A preview runs the pull request's code with the stack's secrets. Require a reviewer here.
    environment: preview
    permissions:
      contents: read
      id-token: write
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(vars.PREVIEW_STACKS || '["dev"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.PREVIEW_SERVICE_ACCOUNT }}
      - uses: google-github-actions/setup-gcloud@v3
        with:
          install_components: gke-gcloud-auth-plugin
      - uses: pulumi/actions@v7
      - name: Preview with both policy packs
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          packs=()
          for pack in prerequisites hardening; do
            # Pulumi wants a config file for every pack or for none.
            config="stacks/Policy.$STACK.$pack.json"
            [ -f "$config" ] || echo '{}' > "$config"
            packs+=(--policy-pack "policies/$pack" --policy-pack-config "$config")
          done
          pulumi preview --stack "$STACK" --diff "${packs[@]}"
