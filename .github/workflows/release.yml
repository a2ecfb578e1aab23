# A tag such as v0.1.0 builds the binaries and their wheels, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # A Linux binary runs on its builder's glibc or a later one, so the builders are old.
          - { target: x86_64-unknown-linux-gnu, os: ubuntu-22.04 }
          - { target: aarch64-unknown-linux-gnu, os: ubuntu-22.04-arm }
          - { target: aarch64-apple-darwin, os: macos-15 }
          - { target: x86_64-apple-darwin, os: macos-15-intel }
          - { target: x86_64-pc-windows-msvc, os: windows-2025 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      NAME: mamori-${{ github.ref_name }}-${{ matrix.target }}
      # So that it starts on a PC with no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install maturin==1.17.3
      - run: maturin build --release --out dist
        env:
          RUSTUP_TOOLCHAIN: "1.95"

      - name: Try the wheel
        run: |
          pip install --no-index --find-links dist mamori
          test "$(mamori --version)" = "mamori ${GITHUB_REF_NAME#v}"
          mamori demo

      - name: Pack
        run: |
          mkdir "$NAME"
          cp README.md LICENSE-APACHE LICENSE-MIT "$NAME"
          if [ "$RUNNER_OS" = Windows ]; then
            # Task Scheduler starts mamoriw, which has no window.
            cp target/release/mamori.exe target/release/mamoriw.exe "$NAME"
            7z a "dist/$NAME.zip" "$NAME"
          else
            cp target/release/mamori "$NAME"
            tar -czf "dist/$NAME.tar.gz" "$NAME"
          fi

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum mamori-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes mamori-* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
