# doctor --full proves each back end beside a running daemon, and leaves nothing behind, however it ends.
start_daemon
left_nothing() {
	is "$(find "$HARNESS_HOME" "${H%/*}" -maxdepth 1 -name '*doctor-*' ! -path "${H%/*}")" ""
	not grep -e "${H%/*}/harness-doctor-" -e "${H%/*}/.*/doctor-" /proc/self/mounts
	is "$(key sandboxes "$H/ctl")" 0
}

harness doctor --full >report || fail "$(cat report)"
left_nothing
has "$(cat report)" "works, beside the daemon's mount point"
has "$(cat report)" "$(uname -r)"
grep -q 'QEMU.* 32 MiB of memory and 1 MiB of disk came back byte for byte' report
for step in boot commit checkout fork; do
	grep -Eq "QEMU.* $step +[0-9]+ ms +[0-9]+ ms +[0-9.]+$" report
done
if grep -q '^emulated QEMU' report; then has "$(cat report)" "EMULATED GUESTS"; fi
if [ "$(id -u)" = 0 ]; then grep -q '^gVisor .* 32 MiB of memory and 1 MiB of disk came back byte for byte' report || fail "$(cat report)"; fi
if ! grep -q '^container  *unusable' report; then grep -Eq '^container +fork +[0-9]+ ms +- +-$' report; fi
not grep -F "${H%/*}" report

# An interrupt comes while a guest boots.
harness doctor --full >interrupted 2>&1 &
doctor=$!
booting() { compgen -G "$HARNESS_HOME/doctor-*/scratch/vm*" >/dev/null; }
eventually booting
kill -INT $doctor
exits 130 wait $doctor
left_nothing

# This QEMU gives its version, and runs no guest.
printf '#!/bin/sh\n[ "$1" = -version ] || [ "$1" = -L ] || exit 1\nexec qemu-system-x86_64 "$@"\n' >qemu
chmod +x qemu
printf 'qemu = "%s"\nfirecracker = "%s"\ncontainer_runtime = "%s"\nrunsc = "%s"\n' "$PWD/qemu" "$PWD/absent" "$PWD/absent" "$PWD/absent" >"$HARNESS_HOME/config.toml"
exits 1 harness doctor --full >failed 2>&1
has "$(cat failed)" "FAILS at boot"
has "$(tail -n 1 failed)" "these steps failed: emulated QEMU: boot"
not grep -F -e "${H%/*}" -e "$PWD" failed
left_nothing
stop_daemon
