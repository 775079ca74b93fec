#!/bin/bash
# Runs the tests that need KVM: directly where the CPU offers it, else inside an
# emulated host.
#
#   run.sh [SUITE [PATTERN]]
#
# With the real firecracker on PATH:
#   all      chooser, vmm and scripts (the default)
#   chooser  the trial boot picks Firecracker
#   vmm      the conformance suite, and Firecracker's own faults
#   scripts  the end-to-end scripts
#   record   rewrites the exchanges that make test replays
#   bench    times diff and full snapshots; only real KVM gives meaningful times
# With QEMU on KVM:
#   qemu     the conformance suite
#   smoke    a create, commit, checkout and fork
#
# PATTERN is as for go test -run, such as TestScripts/fork.
[ -n "${BASH_VERSION:-}" ] || exec bash "$0" "$@"
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
	echo "run.sh: $*" >&2
	exit 1
}

suites=${1:-all} pattern=${2:-} backend=firecracker
case $suites in
all) suites="chooser vmm scripts" ;;
chooser | vmm | scripts | record | bench) ;;
qemu | smoke) backend=qemu ;;
*) fail "there is no suite $suites; use all, chooser, vmm, scripts, record, bench, qemu or smoke" ;;
esac

if [[ $backend == firecracker ]]; then
	command -v firecracker >/dev/null || fail "there is no firecracker on PATH; docs/backends.md says which versions work"
	version=$(firecracker --version 2>&1 | grep '^Firecracker v') || fail "$(command -v firecracker) does not run, or is not Firecracker"
else
	version=$(qemu-system-x86_64 --version | awk 'NR == 1 { print $1, $4 }')
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin" "$work/out"

export CGO_ENABLED=0 HARNESS_TEST_BIN=$work/bin HARNESS_TEST_BACKEND=$backend HARNESS_TEST_OUT=$work/out
programs=(./cmd/harness-guest ./mountd/rig/internal/prepare) images=(busybox)
[[ $suites != *scripts* ]] || programs+=(./cmd/harness) images+=(debian)
[[ $suites != smoke ]] || programs+=(./cmd/harness)
go build -buildvcs=false -ldflags='-s -w' -o "$work/bin" "${programs[@]}"
HARNESS_CACHE=$("$work/bin/prepare" "${images[@]}")
export HARNESS_CACHE

# step PACKAGE FLAG... builds a package's tests, and prints the line that runs them.
# With -v=test2json, a subtest's result is printed when it ends, not with its parent's.
step() {
	local package=$1 binary=$work/${1##*/}.test
	shift
	[[ -e $binary ]] || go test -c -tags firecracker,kvm -o "$binary" "./$package" >&2
	printf '(cd %q &&' "$PWD/$package"
	printf ' %q' "$binary" -test.v=test2json -test.timeout 0 "$@"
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
		qemu) step vmm/qemu -test.run "${pattern:-^TestKVM}" ;;
		smoke) step cmd/harness -test.run "${pattern:-^TestQEMUOnKVM}" ;;
		esac
	done
	echo 'exit $status'
} >"$work/steps"

if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
	place="on this host's KVM" runner=bash
else
	place="inside an emulated host" runner=testdata/firecracker/emulate.sh
fi
echo "run.sh: $suites, with $version $place"

$runner "$work/steps" 2>&1 | sed -u 's/\x16//; /^=== NAME *$/d' | tee "$work/log" || fail "FAILED after $SECONDS s: $suites, with $version $place"
if (($(grep -c 'warning: no tests to run' "$work/log") == $(wc -w <<<"$suites"))); then
	fail "no test of $suites matches $pattern"
fi
if [[ $suites == record ]]; then
	cp "$work"/out/*.json vmm/firecracker/testdata/
fi
echo "run.sh: passed in $SECONDS s: $suites${pattern:+ ($pattern)}, with $version $place"
