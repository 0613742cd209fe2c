# Copy to .github/workflows/rota.yml. It needs the variable ROTA_REPOSITORY and the secret ANTHROPIC_API_KEY.
name: Rota

on: pull_request

permissions:
  contents: read

# A new push cancels the review of the last one.
concurrency:
  group: rota-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  rota:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # Pull requests from forks and from Dependabot get no secrets, so they are only linted.
      HAS_KEY: ${{ secrets.ANTHROPIC_API_KEY != '' }}
    steps:
      # Before the checkout, so that the pull request's files have no say in this build.
      - name: Install Rota
        env:
          ROTA_REPOSITORY: ${{ vars.ROTA_REPOSITORY }}
        run: |
          : "${ROTA_REPOSITORY:?set this repository variable to the git URL of Rota}"
          rustup toolchain install stable --profile minimal --no-self-update
          cargo +stable install --locked --git "$ROTA_REPOSITORY" rota

      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0 # The diff starts where the branch left its base.
          persist-credentials: false

      - name: Lint the roles
        run: rota lint

      # Ubuntu 24.04 denies users the namespaces that bubblewrap needs. This runner is thrown away after the job.
      - name: Set up the sandbox
        if: env.HAS_KEY == 'true'
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0

      - name: Review the diff
        if: env.HAS_KEY == 'true'
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          status=0
          rota run --playbook review --diff "$BASE...HEAD" --runner api --budget 3 > "$RUNNER_TEMP/review" || status=$?
          {
            echo "## Rota's review"
            echo
            # Indented, a model's text is shown as code, with no links or images.
            tr -d '\r' < "$RUNNER_TEMP/review" | sed 's/^/    /'
            echo
            echo "Exit code: $status"
          } >> "$GITHUB_STEP_SUMMARY"
          exit "$status"

      - name: Say that there was no review
        if: env.HAS_KEY != 'true'
        run: echo "Rota did not review this pull request, since the job has no API key." >> "$GITHUB_STEP_SUMMARY"
