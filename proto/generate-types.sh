#!/bin/sh
# Writes the TypeScript types of curator.proto, into src/ unless a directory is given.
set -eu
cd "$(dirname "$0")/.."
out=${1:-src/discovery/curator/generated}
node_modules/.bin/proto-loader-gen-types --defaults --importFileExtension=.js \
  --grpcLib=@grpc/grpc-js --includeDirs proto --outDir "$out" curator.proto
header='// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */'
find "$out" -name '*.ts' | while read -r file; do
  body=$(cat "$file")
  printf '%s\n%s\n' "$header" "$body" >"$file"
done
node_modules/.bin/prettier --config .prettierrc.json --log-level warn --write "$out"
