#!/bin/bash
# Runs tests against the real firecracker on PATH: directly where KVM works,
# else inside an emulated host that has KVM.
#
#   run.sh [SUITE [PATTERN]]
#
#   all      chooser, vmm and scripts (the default)
#   chooser  the trial boot picks Firecracker
#   vmm      the conformance suite, and Firecracker's own faults
#   scripts  the end-to-end scripts
#   record   rewrites the exchanges that make test replays
#   bench    times diff and full snapshots; only real KVM gives meaningful times
#
# PATTERN is as for go test -run, such as TestScripts/fork.
[ -n "${BASH_VERSION:-}" ] || exec bash "$0" "$@"
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
	echo "test-firecracker: $*" >&2
	exit 1
}

suites=${1:-all} pattern=${2:-}
case $suites in
all) suites="chooser vmm scripts" ;;
chooser | vmm | scripts | record | bench) ;;
*) fail "there is no suite $suites; use all, chooser, vmm, scripts, record or bench" ;;
esac

command -v firecracker >/dev/null || fail "there is no firecracker on PATH; docs/backends.md says which versions work"
version=$(firecracker --version 2>&1 | grep '^Firecracker v') || fail "$(command -v firecracker) does not run, or is not Firecracker"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin" "$work/out"

export CGO_ENABLED=0 HARNESS_TEST_BIN=$work/bin
programs=(./cmd/harness-guest ./mountd/rig/internal/prepare) images=(busybox)
if [[ $suites == *scripts* ]]; then
	programs+=(./cmd/harness) images+=(debian)
fi
go build -buildvcs=false -ldflags='-s -w' -o "$work/bin" "${programs[@]}"
HARNESS_CACHE=$("$work/bin/prepare" "${images[@]}")
export HARNESS_CACHE

# step PACKAGE FLAG... builds a package's tests, and prints the line that runs them.
step() {
	local package=$1 binary=$work/${1##*/}.test
	shift
	[[ -e $binary ]] || go test -c -tags firecracker -o "$binary" "./$package" >&2
	printf '(cd %q &&' "$PWD/$package"
	printf ' %q' "$binary" -test.v -test.timeout 0 "$@"
	printf ') || status=1\n'
}

{
	echo status=0
	for suite in $suites; do
		case $suite in
		chooser) step mountd/internal/core/backend -test.run "${pattern:-^TestReal}" ;;
		vmm) step vmm/firecracker -test.run "${pattern:-^TestReal}" ;;
		record) step vmm/firecracker -test.run "${pattern:-^TestRealExchanges}" -record "$work/out" ;;
		scripts) step cmd/harness -test.run "${pattern:-^TestScripts}" ;;
		bench) step vmm/firecracker -test.run "^$" -test.bench "${pattern:-.}" -test.benchtime 5x ;;
		esac
	done
	echo 'exit $status'
} >"$work/steps"

export HARNESS_TEST_BACKEND=firecracker
{
	echo status=0
	step mountd/internal/core/backend -test.run '^TestRealFirecrackerBoots$'
	echo 'exit $status'
} >"$work/probe"
if bash "$work/probe" >"$work/probe.log" 2>&1; then
	place="on this host's KVM"
	runner=(bash "$work/steps")
else
	echo "Firecracker does not boot on this host, so an emulated one is used:"
	grep -v '^\(===\|---\|FAIL\)' "$work/probe.log" || true
	place="inside an emulated host"
	export HARNESS_TEST_OUT=$work/out
	runner=(testdata/firecracker/emulate.sh "$work/steps")
fi

"${runner[@]}" 2>&1 | tee "$work/log" || fail "FAILED: $suites, with $version $place"
if (($(grep -c 'warning: no tests to run' "$work/log") == $(wc -w <<<"$suites"))); then
	fail "no test of $suites matches $pattern"
fi
if [[ $suites == record ]]; then
	cp "$work"/out/*.json vmm/firecracker/testdata/
fi
echo "test-firecracker: passed: $suites${pattern:+ ($pattern)}, with $version $place"
