# A VM takes a new size and a new name, and its history reaches across both.
. "$E2E/api.bash"
ln -s "$HARNESS_HOME/daemon.sock" socket
URL=http://harness CURL=(--unix-socket "$WORK/socket")
new_box
export HARNESS_SANDBOX=$BOX
# size prints the guest's CPUs, and its memory and disk in hundreds of MiB and in GiB.
size() { guest 'nproc; awk "/MemTotal/ { print int(\$2 / 102400) }" /proc/meminfo; df -k / | awk "END { print int(\$2 / 1048576 + 0.5) }"' | xargs; }
small=$(size) large='2 4 20'
if on_gvisor; then large='2 5 20'; fi # its kernel takes none of the memory
start_counter
read -r pid _ < <(count)
guest 'echo one >/root/note'
echo commit one >ctl
guest 'echo two >/root/note'

refused ctl 'set disk 512M' Invalid 'can only grow'
refused ctl 'set memory 64M' Invalid 'must be from 128M'
gets 200 POST "/sandboxes/$BOX/settings" -d '{"keys": {"cpus": ["2"], "memory": ["512M"], "disk": ["20G"]}}'
is "$(field .booted)" true
has "$(key resized)" "$(field '.saved[:12]')"
is "$(size) $(guest 'cat /root/note; ls /run/ask 2>/dev/null; true')" "$large two"
guest 'echo three >/root/later'
echo commit large >ctl
e2fsck -fn head/disk
is "$(cat head/fs/root/later) $(harness diff HEAD~1 HEAD | grep /root/ | xargs)" 'three A /root/later M /root/note'

# The processes that the boot ended come back, in the machine that they had.
has "$(harness checkout - 2>&1)" 'now has 1 CPU, 256M of memory and a disk of 1G'
is "$(size) $(count)" "$small $pid 2"
echo merge main /root >ctl
is "$(guest 'cat /root/later')" three
echo checkout main >ctl
harness export -o "$WORK/both"
harness import "$WORK/both" "$BOX-copy" -q
is "$(cd "$H/$BOX-copy" && size)" "$large"
echo rm "$BOX-copy" >"$H/ctl"

# A rename leaves the machine running, and this shell in its folder.
echo checkout HEAD~1 >ctl
echo fork "$BOX-fork" >ctl
not mv "$H/$BOX" "$H/$BOX-fork"
has "$(cat "$H/err")" 'not in use'
refused ctl "rename $BOX-copy" 'File exists' 'restore can bring back'
mv "$H/$BOX" "$H/$BOX-moved"
is "$(guest hostname) $(count)" "$BOX-moved $pid 2"
not test -e "$H/$BOX"
has "$(exits 1 harness get 2>&1)" "renamed to $BOX-moved"
is "$(cat "$H/$BOX-moved/head/fs/root/note")" one
is "$(harness rename "$BOX-moved" "$BOX-new")" "$BOX-new"
not test -e "$H/$BOX-moved/ctl"
not test -e "$H/$BOX-moved/head/fs/root/note"
cd "$H/$BOX-new"
is "$(guest hostname) $(count)" "$BOX-new $pid 3"
has "$(harness events "$BOX-new")" "name=$BOX-moved"
read -r _ _ _ _ _ _ _ _ backend age parent < <(harness ls | grep "^  $BOX-fork ")
is "$backend $parent" "$(key backend) $BOX-new"
[[ $age =~ ^[0-9]+[sm]$ ]]
echo rename "$BOX-new" "$BOX" >"$H/ctl"
is "$(harness exec -- hostname)" "$BOX"
