# A commit that this host can't restore stays browsable, and damage is named.
start_daemon
new_box
head -c 3000000 /dev/urandom >"$WORK/data"
cp "$WORK/data" fs/root/data
# After a reboot the data is on the disk alone, and not in memory.
printf '%s\n' stop start "commit precious" >ctl
id=$(cat head/id) vmm=$(key backend)
stop_daemon

# With its VMM missing, nothing can run, and that is said.
[ ! -e "$HARNESS_HOME/config.toml" ] || cp "$HARNESS_HOME/config.toml" config.toml
printf '%s = "/no/such/program"\n' qemu firecracker runsc >>"$HARNESS_HOME/config.toml"
hide_firecracker
ln -s /bin/false hidden/runsc
start_daemon
cd "$H/$BOX"
cmp head/fs/root/data "$WORK/data"
refused ctl "checkout HEAD" "not supported" "checkout --boot"
has "$(cat err)" /no/such/program
refused "$H/ctl" "create $BOX-2 image=busybox backend=$vmm" "" /no/such/program
exits 125 ./run true 2>/dev/null
is "$(key state) $(cat status) $(ls "$H" | xargs)" "paused error README ctl $BOX err"
not harness doctor >"$WORK/report" 2>&1
grep -q /no/such/program "$WORK/report"
stop_daemon
rm "$HARNESS_HOME/config.toml" hidden/{firecracker,runsc}
[ ! -e config.toml ] || cp config.toml "$HARNESS_HOME"

# Random data is stored as it is, so it can be found in a pack and damaged there.
python3 - "$HARNESS_HOME/store" "$WORK/data" <<'END'
import pathlib, sys
needle = open(sys.argv[2], "rb").read()[409600:409664]
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    if path.is_file() and path.name != "reserve" and (at := path.read_bytes().find(needle)) >= 0:
        with open(path, "r+b") as file:
            file.seek(at)
            file.write(bytes([needle[0] ^ 1]))
END
start_daemon
cd "$H/$BOX"
refused "$H/ctl" check "Input/output error" "${id:0:12}"
not cat head/fs/root/data >/dev/null 2>&1
has "$(cat err)" "cannot be read"

# Nothing was lost while it could not run, and storing the data again heals it.
cp "$WORK/data" fs/root/again
echo commit >ctl
echo check >"$H/ctl"
cmp "commits/$id/fs/root/data" "$WORK/data"
stop_daemon
