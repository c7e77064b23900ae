# A tag such as v0.2.0 builds the packages on both architectures, and drafts a release with them.
name: release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  packages:
    strategy:
      matrix:
        # The oldest images, since the native relay needs the glibc that it was built on.
        include:
          - { runner: ubuntu-22.04, arch: x86-64 }
          - { runner: ubuntu-22.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          check-latest: true
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: sudo apt-get update && sudo apt-get install --yes rpm
      - run: npm ci
      - run: npm run build:packages -- --arch ${{ matrix.arch }} --out release
      - name: Install the package, and run the demo from it
        run: sudo dpkg --install release/*.deb && apilb demo --once
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: release

  draft:
    needs: packages
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
