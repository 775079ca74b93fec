# Slips can be undone, and only rm --purge and gc delete. It has a daemon of its
# own, since another script's gc would delete what it removes.
start_daemon
export HARNESS_SANDBOX=box
said() { "$@" 2>&1 >/dev/null; }
part() { awk -v kind="$1" -v name="${2:--}" '$1 == kind && $3 == name { print $2 }' "$H/.df"; }

new_box box env=KEPT=yes
printf 'a-long-value' >secrets/TOKEN
echo secret TOKEN api.example.com >ctl
guest 'echo one >note'
one=$(harness commit -m one)
port=$(harness forward 0 80)
head -c 3000000 /dev/urandom >fs/root/big
echo unsaved >fs/root/note
id=$(key id)

# rm -r fails, and takes nothing. One secret can still be deleted by name.
cd "$WORK"
not rm -rf "$H/box" 2>/dev/null
has "$(cat "$H/box/err")" rmdir
is "$(ls "$H/box/secrets") $(cat "$H/box/fs/root/note")" "TOKEN unsaved"
printf 'another-value' >"$H/box/secrets/OTHER"
rm "$H/box/secrets/OTHER"

# What was not even synced comes back, after a restart and under another name.
"$H/box/run" sh -c 'echo last >note' </dev/null
rmdir "$H/box"
has "$(cat "$H/.removed")" "$id"
has "$(said not harness get box)" 'restore box brings it back'
(($(part removed box) > 3000000))
stop_daemon
start_daemon
new_box box
refused "$H/ctl" "restore box" exists 'a new name'
has "$(said harness rm)" 'removed box, with 1 commit; harness restore box'
is "$(harness ls --removed -q | xargs)" "box box"
is "$(harness restore "$id")" box
cd "$H/box"
is "$(key id) $(key head) $(guest 'echo $(cat note) $KEPT ${TOKEN:+secret}')" "$id $one last yes secret"
has "$(key forward)" "$port"

# push and export say what stays behind.
has "$(said harness export -o "$WORK/export" --format tar)" 'uncommitted work stays behind'
echo checkout -f "$one" >ctl
head -c 3000000 /dev/urandom >fs/root/other
has "$(said harness commit -m detached)" 'on no branch'
detached=$(key head)
is "$(said harness export -o /dev/null --format tar)" ""
harness remote add disk "$WORK/remote"
has "$(said harness push)" 'is on no branch'

# A branch that was deleted and pruned.
printf '%s\n' 'branch try' 'checkout -f main' 'branch -d try' 'prune -n' >ctl
is "$(cut -d' ' -f1 prunable) $(harness prune -n -q)" "$detached $detached"
has "$(harness prune)" detached
not test -e "commits/$detached"
has "$(cat reflog)" "delete try $detached - detached"
has "$(harness reflog | grep drop)" "${detached:0:12}"
(($(part dropped box) > 3000000))
printf '%s\n' undrop "branch try ${detached:0:8}" >ctl
test -s branches/try/fs/root/other
has "$(said harness branch -d try)" "branch -f try ${detached:0:12}"

# df accounts for the home, and used is the sandbox's part of it.
echo pause >ctl
total=$(awk '$1 != "images" { sum += $2 } END { print sum }' "$H/.df")
actual=$(du -sxB1 "$HARNESS_HOME" | cut -f1)
((total > actual * 98 / 100 && total < actual * 102 / 100))
is "$(key used)" "$(part sandbox box)"

# For good.
cd "$WORK"
exits 2 harness rm --purge
refused "$H/ctl" "rm --purge box" Invalid "$id is the one in use"
has "$(harness gc -n)" removed
has "$(said harness rm --purge "$id")" 'deleted box, with 3 commits, for good'
not test -e "$HARNESS_HOME/sandboxes/$id"
has "$(said harness gc)" 'deleted 1 removed sandbox for good: box'
refused "$H/ctl" "restore box" 'No such file' 'no removed sandbox'
is "$(part garbage) $(ls "$HARNESS_HOME/sandboxes")" "0 "
echo check >"$H/ctl"
stop_daemon
