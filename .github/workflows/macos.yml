name: macOS

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  seatbelt:
    runs-on: macos-15
    timeout-minutes: 60
    permissions:
      contents: read
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update

      - name: Build
        run: cargo build --locked -p rota

      - name: Test the libraries
        run: cargo test --locked -p rota-core -p rota-sandbox

      - name: Try toolchains under Seatbelt
        env:
          ROTA: ${{ github.workspace }}/target/debug/rota
          # `doctor` wants a runner, and calls no model.
          ANTHROPIC_API_KEY: dummy
        run: |
          mkdir -p "$RUNNER_TEMP/project/.rota"
          cd "$RUNNER_TEMP/project"
          cat > .rota/config.toml <<'END'
          setup = "npm install --no-save is-number && python3 -m venv .venv && pip install six"
          check = [
            "echo 'int main(){}' | cc -x c -o main - && ./main",
            "cargo new --vcs none hello && cd hello && cargo run",
            "node -e 'require(\"is-number\")'",
            "python3 -c 'import multiprocessing, os, six; multiprocessing.Lock(); os.openpty()'",
            "java -version",
            "! curl -fsS https://example.com",
          ]
          END
          git init -q
          git add -A
          git -c user.name=Rota -c user.email=rota@localhost commit -qm Start
          "$ROTA" doctor | tee "$RUNNER_TEMP/doctor.txt"
          grep -q Seatbelt "$RUNNER_TEMP/doctor.txt"
          "$ROTA" demo
