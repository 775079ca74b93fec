# What a guest keeps of a share never hides what the host has changed.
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
