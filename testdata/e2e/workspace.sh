# A host's folder, copied and synced or shared live, and sandboxes opened by key.
. "$E2E/outside.bash"
. "$E2E/mounts.bash"
mkdir project data
echo one >project/a
echo one >project/b
echo fact >data/fact
echo outside >outside
small=(--image busybox --memory 256M --disk 1G --net none)

refused "$H/ctl" "create $BOX workspace=project" 'Invalid argument' absolute
refused "$H/ctl" "create $BOX workspace=/" 'Permission denied' "the daemon's home"
refused "$H/ctl" "create $BOX workspace=$H" 'Invalid argument' 'own tree'
has "$(harness create "$BOX" "${small[@]}" --setup 'echo no luck; exit 3' 2>&1 || true)" 'no luck'
not test -e "$H/$BOX"

open() { harness open 'any key/at all' --prefix "$BOX" "${small[@]}" --workspace "$WORK/project" --persist workspace --setup 'cat a >>/root/ran'; }
name=$(open)
export HARNESS_SANDBOX=$name
cd "$H/$name"
is "$(wc -l <log) $(cat head/fs/workspace/a head/fs/root/ran | xargs) $(guest pwd)" '1 one one /workspace'
BOX=$name starts_in /workspace
is "$(harness cp "$name@HEAD:a" /dev/stdout)" one
echo pause >ctl
is "$(open) $(key state) $(cat fs/root/ran)" "$name running one"

guest 'echo two >a; echo new >c'
echo host >"$WORK/project/b"
is "$(harness sync | xargs)" 'M a A c'
is "$(cat "$WORK"/project/{a,b,c} | xargs)" 'two host new'

# Shares are live, outside commits, and back after a restore.
echo share "$WORK/data" /data ro env=DATA >ctl
harness share out /out
refused ctl 'share ../data /up' 'Permission denied' 'out of the workspace'
ln -s "$WORK/outside" "$WORK/data/link"
is "$(guest 'cat $DATA/fact; echo made >/out/made')" fact
is "$(cat "$WORK/project/out/made")" made
not guest 'echo x >/data/x' 2>/dev/null
not guest 'cat /data/link || cat /data/../outside' 2>/dev/null
echo commit shared >ctl
is "$(ls head/fs/data)" ''
echo newer >"$WORK/data/fact"
echo checkout -f main >ctl
is "$(guest 'cat /data/fact')" newer
echo fork "$BOX-twin" >ctl
is "$(cd "$H/$BOX-twin" && guest 'cat /out/made; ! touch /out/more 2>/dev/null')" made
not test -e "$WORK/project/out/more"
echo close >"$H/$BOX-twin/ctl"
in_state stopped "$H/$BOX-twin/ctl"
harness share -d /data
not guest 'test -e /data/fact'

# What holds the secrets is not shared, by any path.
ln -s "$HARNESS_HOME" "$WORK/alias"
refused ctl "share $WORK/alias/secrets /keys ro" 'Permission denied' "the daemon's home"
refused ctl "share $H/$name/fs /self" 'Invalid argument' 'own tree'

# A guest that swaps a shared folder for a link gets nothing by it at a restore.
mkdir "$WORK/data/inner"
ln -s data "$WORK/typed"
harness share "$WORK/typed" /outer
harness share "$WORK/data/inner" /inner
guest 'test -d /outer/inner && rmdir /outer/inner && ln -s .. /outer/inner'
echo checkout -f main >ctl
is "$(guest 'cat /outer/fact; ls /inner')" newer
has "$(cat "$HARNESS_HOME/daemon.log")" 'behind a link now'

# A conflict keeps the sandbox, and the host as it was.
guest 'echo guest >b; echo three >a'
echo again >"$WORK/project/b"
refused ctl close 'busy' '"b"'
is "$(cat "$WORK"/project/{a,b} | xargs)" 'two again'
exits 1 harness sync -n >/dev/null 2>&1
echo again >fs/workspace/b
cd "$WORK"
harness close 'any key/at all' --prefix "$BOX"
is "$(cat project/a)" three
not test -e "$H/$name"
has "$(HARNESS_SANDBOX= harness current 2>&1 || true)" 'no current sandbox'
