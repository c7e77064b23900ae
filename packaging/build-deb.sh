#!/bin/sh
# Builds only the Debian package, and prints its path last. It takes build:packages' arguments.
cd "$(dirname "$0")/.." && exec npm run --silent build:packages -- --only deb "$@"
