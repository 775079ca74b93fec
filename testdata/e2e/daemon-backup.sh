# The backup of a running sandbox opens as a home, also after a repair, and its sync undoes nothing.
mkdir project
echo first >project/file
in_guest() { harness exec -- sh -c "$1" </dev/null; }
start_daemon
harness create "$BOX" --image busybox --memory 256M --disk 1G --net none --workspace project >/dev/null
in_guest 'echo synced >file'
harness sync -q >/dev/null
harness commit -m precious >/dev/null
echo backup "$WORK/backup" >"$H/ctl"
in_guest 'echo cached >/root/note; echo unsynced >work'
has "$(harness backup backup)" "$WORK/backup: copied "
refused "$H/ctl" "backup $WORK/project/backup" "Permission denied" "holds the secrets"
has "$(harness repair 2>&1 || true)" "harness shutdown"

# The first home goes on, and is then lost.
in_guest 'echo later >file; mv work /root'
harness sync -q >/dev/null
stop_daemon
mv "$HARNESS_HOME" lost
cp -a backup "$HARNESS_HOME"

truncate -s -1 "$HARNESS_HOME/store/index/MANIFEST"
has "$(harness ls 2>&1 || true)" "harness repair"
has "$(harness repair)" "nothing was lost"
start_daemon
harness check
has "$(harness log)" precious
is "$(in_guest 'cat /root/note file' | xargs)" "cached synced"
harness sync -q >/dev/null
is "$(cat project/file project/work | xargs) $(in_guest 'cat file')" "later unsynced later"
harness backup -q backup
stop_daemon
