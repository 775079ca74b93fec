# Export files and folder remotes, sound and not, in all three views.
# One remote is a small tmpfs, in a mount namespace that ends with this script.
if [ -z "${IN_NAMESPACE:-}" ]; then
	[ "$(id -u)" = 0 ] || as_root=--map-root-user
	IN_NAMESPACE=1 exec unshare --mount ${as_root:-} bash -c '. "$E2E/lib.bash"; . "$E2E/daemon-export.sh"'
fi
. "$E2E/remotes.bash"
. "$E2E/api.bash"
ln -s "$HARNESS_HOME/daemon.sock" socket
URL=http://harness CURL=(--unix-socket "$WORK/socket")
start_daemon --listen 127.0.0.1:0
echo hush-hush-value | harness secret --all TOKEN host.internal
new_box box net=none
echo "share '$WORK' /shared-from-host ro" >ctl
start_counter
read -r pid _ < <(count)
guest 'echo one >/root/note; ln /root/note /root/twin'
echo commit one >ctl
guest 'echo two >/root/note'
mkdir agents/chat
printf 'commit two\npause\n' >ctl

# Only a configured remote is written to, and only for an unlimited caller.
refused ctl push 'No such file' 'there is no remote'
refused ctl "push '$WORK/elsewhere'" 'not permitted' 'not a configured remote'
refused "$H/ctl" "remote add disk disk" Invalid 'is relative'
refused "$H/ctl" "remote add disk $H/box/fs/root" Invalid "the daemon's own tree"
refused "$H/ctl" "remote add ../disk /tmp" Invalid 'cannot name a remote'
refused ctl "export $H/box/fs/root/self" Invalid "the daemon's own tree"
refused ctl "export '$WORK/file' format=zip" Invalid 'must be harness, tar or oci'
cd "$WORK"
mkdir "small disk"
room=9m
if on_gvisor; then room=2m; fi # its commits are smaller
mount -t tmpfs -o size=$room tmpfs "small disk"
harness remote add disk "small disk"
refused "$H/ctl" "remote add disk /other" 'File exists' 'add -f if it has moved'
gets 403 POST /api/sandboxes/box/snapshot -d '{"destination": "s3://boxes/elsewhere"}'
says 'not a configured remote'
is "$(cat "$H/box/head/message")" two
limited=(--url "$(sed -n 's/.* url=//p' "$HARNESS_HOME/daemon.log" | tail -n 1)" --token "$(harness token create --sandbox box)")
for line in 'remote ls' 'remote add x /x' 'push box' '-s box push' '-s box pull' 'clone disk/box' 'export box' "ctl -s box export /x" 'import /dev/null'; do
	has "$(harness "${limited[@]}" $line 2>&1 || true)" token
done

# A full remote refuses, and takes the rest when it has room.
refused "$H/box/ctl" push 'No space left' 'remote disk: it is full'
is "$(harness remote ls disk)" ""
mount -o remount,size=500m "small disk"
gets 200 POST /api/sandboxes/box/snapshot -d "{\"destination\": \"$WORK/small disk/nightly\"}"
is "$(field '"\(.success) \(.destination) \(.snapshot_id)"')" "true disk/nightly $(key head "$H/box/ctl")"
echo pause >"$H/box/ctl"
gets 200 GET /remotes/disk/sandboxes
is "$(field '.[]')" nightly

# No secret, key or setting is in what travels.
harness export -q -o history box
harness export -q box@HEAD~2 >single
(($(stat -c %s single) < $(stat -c %s history)))
not grep -rqaF -e "$WORK" -e hush-hush history "small disk"/{indexes,sandboxes}
is "$(tar tf history | cut -d/ -f1 | sort -u | xargs)" "format indexes packs sandboxes"
not grep -qaF hush-hush-value "$H/box/head/memory"

# A commit's files.
mkdir files
harness export -q -s box --format tar HEAD~2 | tar x -C files ./root
is "$(cat files/root/note) $(stat -c %h files/root/twin)" "one 2"
echo "export '$WORK/image.tar' main format=oci" >"$H/box/ctl"
mkdir layout
tar xf image.tar -C layout
for blob in layout/blobs/sha256/*; do is "$(sha256sum <"$blob" | cut -c-64)" "${blob##*/}"; done
blob() { echo "layout/blobs/$(jq -r "$1" "$2" | tr : /)"; }
manifest=$(blob '.manifests[0].digest' layout/index.json)
layer=$(blob '.layers[0].digest' "$manifest")
is "$(jq -r '.rootfs.diff_ids[0]' "$(blob .config.digest "$manifest")")" "sha256:$(gunzip <"$layer" | sha256sum | cut -c-64)"
is "$(tar xzOf "$layer" ./root/note)" two
harness export -q -s box --format tar -o files.tar HEAD~2
for archive in files.tar:one image.tar:two; do
	echo "create copy image='$WORK/${archive%:*}' memory=192M disk=256M net=none" >"$H/ctl"
	cd "$H/copy"
	is "$(guest 'cat /root/note; stat -c %h /root/twin' | xargs)" "${archive#*:} 2"
	cd "$WORK"
	harness rm copy
	harness images rm "$WORK/${archive%:*}"
done
stop_daemon

on b
start_daemon
refusal() { harness import -q "$@" 2>&1 && fail "$1 was imported" || true; }
has "$(refusal image.tar)" "not an export of harness"
has "$(refusal "$E2E/lib.bash")" "not a tar archive"
has "$(head -c 5000000 history | refusal -)" "cut short"
cp history flipped
printf 'damage' | dd of=flipped bs=1 seek=3000000 conv=notrunc status=none
has "$(refusal flipped)" "is damaged or missing; copy or export it again"
has "$(refusal --branch nowhere history)" 'no branch "nowhere"'
is "$(harness ls -q)" ""

# An unpacked export is a remote, which anyone may have written.
mkdir forged
tar xf history -C forged
harness remote add forged forged
sed 's,"main","../main",' forged/sandboxes/box >forged/sandboxes/climber
refused "$H/ctl" "clone forged/climber" Invalid 'cannot name a branch'
sed -E 's/[0-9a-f]{8}"/00000000"/' forged/sandboxes/box >forged/sandboxes/dangling
refused "$H/ctl" "clone forged/dangling" 'Input/output' 'is missing'
echo '{' >forged/sandboxes/broken
refused "$H/ctl" "clone forged/broken" 'Input/output' 'sandboxes/broken is damaged'
echo 'harness remote 2' >forged/format
refused "$H/ctl" "clone forged/box" 'not supported' 'use a newer harness'

echo "import '$WORK/single' net=none" >"$H/ctl"
cd "$H/box"
is "$(cut -d' ' -f3 log) $(cat fs/root/note) $(count) $(guest 'echo ${TOKEN-unset}') $(key share)" "one one $pid 2 unset "

# A pull from a damaged remote changes nothing, and a sound one then goes through.
echo gc >"$H/ctl" # the refused imports may have left all that it needs
harness remote add disk "$WORK/small disk"
cp -a "$WORK/small disk/packs" "$WORK/sound"
for pack in "$WORK/small disk/packs"/*; do head -c "$(stat -c %s "$pack")" /dev/zero >"$WORK/zeros" && cp "$WORK/zeros" "$pack"; done
refused ctl "pull disk/nightly" 'Input/output' 'is damaged or missing; delete that file'
is "$(cut -d' ' -f3 log)" one
echo check >"$H/ctl"
cp "$WORK/sound"/* "$WORK/small disk/packs"
harness pull -q box disk/nightly
is "$(cat fs/root/note) $(wc -l <log) $(count)" "two 3 $pid 2"

# Pushes meet at the conditional write. To two branches both win, and to one branch one does.
printf 'push disk/race\nfork rival HEAD\ncheckout -b side\ncommit side\n' >ctl
echo commit rival >"$H/rival/ctl"
at_lock() { (($(find "/proc/$DAEMON/fd" -lname '*disk/lock' 2>/dev/null | wc -l) == $1)); }
race() {
	exec {lock}<>"$WORK/small disk/lock"
	flock $lock
	harness push -q box disk/race 2>/dev/null &
	local first=$!
	harness push -q rival disk/race 2>/dev/null &
	eventually at_lock 2
	flock -u $lock
	won=0
	if wait $first; then won=$((won + 1)); fi
	if wait $!; then won=$((won + 1)); fi
}
race
is "$won $(jq -r '.branches | "\(.main) \(.side)"' "$WORK/small disk/sandboxes/race")" "2 $(key head "$H/rival/ctl") $(key head)"
printf 'checkout -b both\ncommit\n' | tee "$H/rival/ctl" >ctl
race
is "$won" 1

# A push that is stuck does not hold up the daemon's end.
echo commit >ctl
flock $lock
sh -c 'echo push disk/stuck >ctl' 2>/dev/null &
stuck=$!
eventually at_lock 1
printf 'rm rival\n' >"$H/ctl"
stop_daemon
not wait $stuck
flock -u $lock
start_daemon
echo rm box >"$H/ctl"

# Purging a clone calls its download off. A removed one may yet be wanted.
cd "$WORK"
harness clone -q --lazy --net none disk/nightly >/dev/null
harness rm nightly
refused "$H/ctl" "remote rm disk" busy 'rm --purge'
harness rm --purge nightly
harness remote rm disk
is "$(harness import -q --boot --net none - whole <history) $(wc -l <"$H/whole/log")" "whole 4"
has "$(ls "$H/whole/agents")" chat
printf 'gc\ncheck\n' >"$H/ctl"
stop_daemon
