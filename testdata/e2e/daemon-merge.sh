# A merge that is killed can be finished, and containers merge as VMs do.
. "$E2E/container.bash"
start_daemon
export HARNESS_SANDBOX=$BOX
new_box
guest 'mkdir /workspace'
echo fork "$BOX-many" >ctl
harness exec "$BOX-many" -- sh -c 'cd /workspace; for n in $(seq 1000 1499); do echo $n >$n; done'
harness merge -q "$BOX-many" >/dev/null 2>&1 &
eventually test -e fs/workspace/1050
guest sync
stop_daemon KILL
wait || true
start_daemon
cd "$H/$BOX"
harness start
# A guest that loses power may keep a new file's name, and not its bytes.
harness merge -q --theirs "$BOX-many" >/dev/null
is "$(guest 'cd /workspace; ls -A | wc -l; cat * | md5sum' | xargs)" "500 $(seq 1000 1499 | md5sum | xargs)"

needs_root
new_box "$BOX-box" backend=container net=none
guest 'mkdir /workspace; seq 9 >/workspace/text; chown 7:8 /workspace/text'
echo fork "$BOX-copy" >ctl
harness exec "$BOX-copy" -- sh -c 'cd /workspace; sed -i s/1/one/ text; ln -s text link; chown -h 5:6 link'
guest 'sed -i s/9/nine/ /workspace/text'
echo merge "$BOX-copy" >ctl
is "$(guest 'cd /workspace; grep n text; stat -c %u:%g text link' | xargs)" 'one nine 7:8 5:6'
stop_daemon
