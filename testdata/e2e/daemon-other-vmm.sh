# After an upgrade of the VMM, an old commit is browsable, says why it can't be
# restored, and boots from its disk.
start_daemon
new_box
echo kept >fs/root/note
guest 'touch /run/in-memory'
echo commit old >ctl
vmm=$(key backend)

# The snapshot files are the VMM's own.
if [ "$vmm" = firecracker ]; then
	mkdir "$WORK/alone"
	ln -s "$PWD/head/memory" "$PWD/head/state" "$WORK/alone"
	debugfs -R "cat /root/note" head/disk 2>/dev/null | grep -qx kept
	truncate -r head/disk "$WORK/alone/disk"
	(cd "$WORK/alone" && exec firecracker --api-sock api >log 2>&1) &
	eventually test -S "$WORK/alone/api"
	(cd "$WORK/alone" && curl --fail-with-body -sS --unix-socket api -X PUT http://localhost/snapshot/load \
		-d '{"snapshot_path": "state", "mem_backend": {"backend_type": "File", "backend_path": "memory"}}')
	kill $!
fi
stop_daemon

# The upgrade is a copy of the program with another version number in it.
program=$(command -v "${vmm/qemu/qemu-system-x86_64}")
version=$("$program" --version | grep -Eom1 '[0-9]+\.[0-9]+\.[0-9]+' | head -n1)
newer=${version%?.*}9.${version##*.}
mkdir -p upgraded/bin
if [ "$vmm" = qemu ]; then
	# It finds its modules and firmware beside itself. The modules check the
	# number where it stands alone, so only the banner changes.
	banner="emulator version " prefix=${program%/*}/..
	mkdir -p upgraded/share/qemu
	find -L "$prefix"/share/{qemu,seabios} \( -name pvh.bin -o -name bios-microvm.bin \) -exec cp {} upgraded/share/qemu \;
	(cd "$prefix" && find lib/ -maxdepth 3 -path '*/qemu/accel-*.so' -exec cp --parents {} "$WORK/upgraded" \;)
fi
LC_ALL=C sed "s/${banner:-}${version//./\\.}/${banner:-}$newer/g" "$program" >"upgraded/bin/${program##*/}"
chmod +x upgraded/bin/*
echo "$vmm = \"$WORK/upgraded/bin/${program##*/}\"" >>"$HARNESS_HOME/config.toml"
hide_firecracker

start_daemon
cd "$H/$BOX"
is "$(cat head/fs/root/note)" kept
refused ctl "checkout HEAD" "not supported" "checkout --boot"
has "$(cat err)" "${version%.*}"
refused ctl "fork $BOX-2 HEAD" "not supported" "cannot restore"
echo "export '$WORK/old' HEAD" >ctl
refused "$H/ctl" "import '$WORK/old' $BOX-2" "not supported" "add --boot"
echo "import --boot '$WORK/old' $BOX-2 net=none" >"$H/ctl"
is "$(cat "$H/$BOX-2/fs/root/note")" kept
echo rm "$BOX-2" >"$H/ctl"
echo checkout --boot HEAD >ctl
guest 'grep -qx kept /root/note && test ! -e /run/in-memory'
printf '%s\n' "commit new" "checkout HEAD" >ctl
stop_daemon
