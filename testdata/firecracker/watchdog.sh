#!/bin/bash
# watchdog.sh DIR QEMU [ARG...] runs an emulator, and ends it if its guest stops
# answering. It then prints the guest's console and its CPU's state, and fails.
#
# The guest gets three serial ports:
#   ttyS0  for the kernel's console, which is kept in DIR/console
#   ttyS1  goes to standard output
#   ttyS2  gets a line five times a second, and the guest must write something back
#
# HARNESS_TEST_SILENCE (180) is how many seconds may pass with no answer, and
# HARNESS_TEST_DEADLINE, if set, how many may pass in all.
set -euo pipefail
dir=$1 silence=${HARNESS_TEST_SILENCE:-180} deadline=${HARNESS_TEST_DEADLINE:-0}
shift

mkfifo "$dir/ping.in" "$dir/monitor.in"
touch "$dir/ping.out" "$dir/monitor.out" "$dir/console"
escaped=${dir//,/,,}
setpriv --pdeathsig KILL "$@" -nodefaults -display none -no-reboot \
	-serial "file:$dir/console" -serial stdio \
	-chardev "pipe,id=ping,path=$escaped/ping" -serial chardev:ping \
	-chardev "pipe,id=monitor,path=$escaped/monitor" -mon monitor </dev/null &
qemu=$!
trap 'kill $qemu; wait $qemu; exit 1' INT TERM HUP
exec {ping}<>"$dir/ping.in" {monitor}<>"$dir/monitor.in" {answers}<"$dir/ping.out"

give_up() {
	printf '%s\n' 'info status' 'info registers -a' 'info lapic' 'sendkey alt-sysrq-l' 'sendkey alt-sysrq-w' >&"$monitor"
	sleep 5
	kill -KILL $qemu
	wait $qemu 2>/dev/null || true
	echo "--- the emulated host's console"
	tail -n 150 "$dir/console"
	echo "--- its CPU"
	grep -av '^(qemu)\|^[XYZ]MM\|^FPR\|^QEMU' "$dir/monitor.out"
	echo "the emulated host was ended: $1"
	exit 1
} >&2

answered=$((2 * silence)) # a boot gets three times as long
while kill -0 $qemu 2>/dev/null; do
	echo >&"$ping"
	sleep 0.2
	while read -r -u "$answers"; do
		answered=$SECONDS
	done
	((SECONDS - answered < silence)) || give_up "it answered nothing for $silence seconds"
	((deadline == 0 || SECONDS < deadline)) || give_up "it was still running after $deadline seconds"
done
wait $qemu
