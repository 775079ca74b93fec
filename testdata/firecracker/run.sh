#!/bin/bash
# Runs the tests that need KVM: directly where the CPU offers it, else inside an
# emulated host.
#
#   run.sh [SUITE [PATTERN]]
#
# With the real firecracker on PATH:
#   all      scripts, vmm and chooser (the default)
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
all) suites="scripts vmm chooser" ;; # the longest first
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

# part NAME PACKAGE FLAG... builds a package's tests, and writes a script that runs them.
# With -v=test2json, a subtest's result is printed when it ends, not with its parent's.
parts=()
part() {
	local name=$1 package=$2 binary=$work/${2##*/}.test
	shift 2
	[[ -e $binary ]] || go test -c -tags firecracker,kvm -o "$binary" "./$package"
	{
		printf 'cd %q && exec' "$PWD/$package"
		printf ' %q' "$binary" -test.v=test2json -test.timeout 0 "$@"
	} >"$work/$name"
	parts+=("$name")
}

for suite in $suites; do
	case $suite in
	scripts)
		if [[ $pattern ]]; then
			part scripts cmd/harness -test.run "$pattern"
		else
			# The two left out are about containers and QEMU alone.
			part daemons cmd/harness -test.run '^TestScripts$/^daemon-' -test.skip '^TestScripts$/^daemon-(container-restart|gvisor|standby)$'
			part scripts cmd/harness -test.run '^TestScripts' -test.skip '^TestScripts$/^daemon-'
		fi
		;;
	chooser) part chooser mountd/internal/core/backend -test.run "${pattern:-^TestReal}" ;;
	vmm) part vmm vmm/firecracker -test.run "${pattern:-^TestReal}" ;;
	record) part record vmm/firecracker -test.run "${pattern:-^TestRealExchanges}" -record "$work/out" ;;
	bench) part bench vmm/firecracker -test.run "^$" -test.bench "${pattern:-.}" -test.benchtime 5x ;;
	qemu) part qemu vmm/qemu -test.run "${pattern:-^TestKVM}" ;;
	smoke) part smoke cmd/harness -test.run "${pattern:-^TestQEMUOnKVM}" ;;
	esac
done

if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
	place="on this host's KVM" runner=bash
else
	place="inside an emulated host" runner=testdata/firecracker/emulate.sh
fi
echo "run.sh: $suites, with $version $place"

# An emulated host uses one core, so the parts run side by side, each in a host of its own.
run_part() {
	set -o pipefail
	$runner "$work/$1" 2>&1 | sed -u "s/\x16//; /^=== NAME/d; s/^/$1: /"
}
export -f run_part
printf '%s\n' "${parts[@]}" | runner=$runner work=$work xargs -n 1 -P "$(nproc)" bash -c 'run_part "$1"' - | tee "$work/log" ||
	fail "FAILED after $SECONDS s: $suites, with $version $place"
if (($(grep -c 'warning: no tests to run' "$work/log") == ${#parts[@]})); then
	fail "no test of $suites matches $pattern"
fi
if [[ $suites == record ]]; then
	cp "$work"/out/*.json vmm/firecracker/testdata/
fi
echo "run.sh: passed in $SECONDS s: $suites${pattern:+ ($pattern)}, with $version $place"
