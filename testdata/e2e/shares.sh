# What a guest keeps of a share never hides what the host has changed, and copies see mounts.
. "$E2E/outside.bash"
. "$E2E/mounts.bash"
mkdir -p data/dir data/other
echo first >data/file
echo first >data/held
echo other >data/other/note
touch -r data/file stamp
new_box "$BOX" net=none
echo share "$WORK/data" /data >ctl
data=$WORK/data
sleep 2.1 # the content of a newer file is never kept

# Content, with the same size and modification time, and then with more.
is "$(guest 'cat /data/file /data/file /data/held')" $'first\nfirst\nfirst'
echo again >"$data/file"
touch -r "$WORK/stamp" "$data/file"
is "$(guest 'cat /data/file')" again
echo more >>"$data/file"
is "$(guest 'stat -c %s /data/file; cat /data/file' | xargs)" '11 again more'

# A commit holds cached content, which is checked like any other.
echo commit >ctl
echo later >"$data/held"
echo checkout -f main >ctl
is "$(guest 'cat /data/held')" later

# An open file grows.
start_job follow 'exec </data/held; cat; until read -r line; do sleep 0.05; done; echo $line'
eventually holds jobs/follow/stdout later
echo last >>"$data/held"
eventually holds jobs/follow/stdout $'later\nlast'

# Folders that go, or turn into something else, just after the guest used them.
guest 'cd /data/dir'
rmdir "$data/dir"
guest '! cd /data/dir 2>/dev/null && mkdir /data/dir && cd /data/dir'
rmdir "$data/dir"
ln -s other "$data/dir"
is "$(guest 'cat /data/dir/note')" other
rm -r "$data/other"
echo plain >"$data/other"
is "$(guest 'stat -c %F /data/other; cat /data/other' | xargs)" 'regular file plain'

echo share -d /data >ctl
sees_mounts

# They also see those that the guest makes, which nothing here keeps busy.
guest 'mkdir -p /mnt/own /mnt/proc; mount -t tmpfs tmpfs /mnt/own; mount -t proc proc /mnt/proc'
reaches /mnt/own
fails_with 'only by commands' harness cp "$BOX:/mnt/proc/kmsg" "$WORK/back"
guest 'umount /mnt/own; mount --bind /mnt/own /mnt/own'
echo seen >fs/mnt/own/file
is "$(guest 'cat /mnt/own/file')" seen
