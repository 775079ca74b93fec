#!/bin/bash
# Fills the disk under a container, inside an emulated host: should the container
# wait for room, it stalls the writeback of the whole machine that it runs on.
[ -n "${BASH_VERSION:-}" ] || exec bash "$0" "$@"
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0 HARNESS_TEST_BIN=$work
go build -buildvcs=false -ldflags='-s -w' -o "$work" ./cmd/harness ./cmd/harness-guest ./mountd/rig/internal/prepare
go test -c -o "$work/test" ./cmd/harness -tags fulldisk
HARNESS_CACHE=$("$work/prepare" busybox)
export HARNESS_CACHE HARNESS_TEST_DEADLINE=${HARNESS_TEST_DEADLINE:-900}

cat >"$work/steps" <<'STEPS'
cd cmd/harness && exec "$HARNESS_TEST_BIN/test" -test.v -test.run '^TestContainerOnAFullDisk$'
STEPS
testdata/firecracker/emulate.sh "$work/steps"
