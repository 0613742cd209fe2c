name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    env:
      RUSTUP_TOOLCHAIN: stable
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update

      - name: Build
        run: cargo build --profile dist --locked -p rota

      - name: Check the version against the tag
        run: |
          version=$(target/dist/rota --version)
          if [ "$version" != "rota ${GITHUB_REF_NAME#v}" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the binary is $version. Set the version in Cargo.toml."
            exit 1
          fi

      - name: Pack
        env:
          COPYFILE_DISABLE: "1" # Keeps macOS's ._ files out of the archive.
        run: |
          name="rota-$GITHUB_REF_NAME-$TARGET"
          mkdir -p dist "$name/completions" "$name/man"
          cp target/dist/rota README.md LICENSE-APACHE LICENSE-MIT "$name/"
          "$name/rota" completions bash > "$name/completions/rota.bash"
          "$name/rota" completions zsh > "$name/completions/_rota"
          "$name/rota" completions fish > "$name/completions/rota.fish"
          "$name/rota" man "$name/man"
          tar -czf "dist/$name.tar.gz" "$name"

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error
          retention-days: 7

  # The only job that can write. It runs none of the code of the project or its dependencies.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true

      - name: Add checksums
        run: sha256sum -- *.tar.gz > SHA256SUMS

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          flags=(--verify-tag --generate-notes --title "Rota $GITHUB_REF_NAME")
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" ./*.tar.gz SHA256SUMS
