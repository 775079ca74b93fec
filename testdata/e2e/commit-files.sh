# What a commit shows, checked with tools that we did not write.
new_box
first=$(cat head/id)
guest 'mkdir -p /root/d; seq 100000 >/root/d/numbers; ln -s d/numbers /root/link; echo gone >/root/old'
echo 'commit  one "quoted" $(word); #1' >ctl
id=$(cat head/id)
is "$(readlink head) $(readlink branches/main)" "commits/$id ../commits/$id"
is "$(cat head/message)" 'one "quoted" $(word); #1'
is "$(cat head/parent)" "$first"
is "$(cat "commits/$first/parent")" ""
is "$(head -n1 log)" "$id $(cat head/time) $(cat head/message)"
date -d "$(cat head/time)" >/dev/null
is "$(ls head/ | xargs)" "changes chunks disk fs id manifest memory message parent state time"
is "$(stat -Lc %s head/memory head/disk | xargs)" "$((256 << 20)) $((1 << 30))"
not touch head/fs/root/new 2>/dev/null
not sh -c 'echo x >head/message' 2>/dev/null

# A commit is readable with no VM, and reading it wakes none.
echo pause >ctl
e2fsck -fn head/disk >/dev/null
mkdir "$WORK/dump"
debugfs -R "rdump / $WORK/dump" head/disk 2>/dev/null
# Links are left out, since absolute ones are shown rewritten.
sums() { (cd "$1" && find . -type f -print0 | sort -z | xargs -0 sha256sum && find . -printf '%y %p\n' | sort); }
is "$(sums head/fs)" "$(sums "$WORK/dump")"
is "$(readlink head/fs/root/link)" d/numbers

ls head/chunks >"$WORK/chunks"
(cd head/chunks && sed 's/.*/&  &/' "$WORK/chunks" | sha256sum -c --quiet)
is "$(cut -d' ' -f3 head/manifest | sort -u)" "$(cat "$WORK/chunks")"
is "$(wc -c <head/manifest)" "$(stat -Lc %s head/manifest)"
for file in memory disk state; do
	read -r _ offset hash < <(grep "^$file " head/manifest | sed -n 2p)
	cmp "head/chunks/$hash" <(dd if=head/$file bs=4096 skip=$((offset / 4096)) count=1 conv=sync status=none)
done
is "$(key state)" paused

guest 'echo more >>/root/d/numbers; rm /root/old; echo new >"/root/a b"; touch "/root/two
lines"'
echo commit >ctl
is "$(cat head/changes)" $'A\t/root/a b\nM\t/root/d/numbers\nD\t/root/old\nA\t"/root/two\\nlines"'
diff -r --no-dereference fs head/fs

# A file has one inode number for as long as it is the same, and no longer.
# Here its bytes are changed on the disk, behind its inode's back.
guest 'yes marker | head -c 4096 >/root/marked'
echo commit >ctl
marked=$(cat head/id)
if ! on_gvisor; then
	block=$(debugfs -R "bmap /root/marked 0" head/disk 2>/dev/null)
	guest "echo forged | dd of=/dev/vda bs=4096 seek=$block conv=sync,fsync 2>/dev/null"
	echo commit >ctl
	test "commits/$marked/fs/root/d/numbers" -ef head/fs/root/d/numbers
	is "$(find head/fs/root -samefile head/fs/root/d/numbers)" head/fs/root/d/numbers
	is "$(diff -rq --no-dereference "commits/$marked/fs" head/fs | cut -d' ' -f4)" head/fs/root/marked
	is "$(cat head/changes)" $'M\t/root/marked'
fi

# A small commit stores little.
echo commit >ctl
before=$(key stored "$H/ctl")
guest 'echo small >/root/small'
echo commit >ctl
(($(key stored "$H/ctl") - before < 1 << 20))

harness mount --ro "$BOX@$id" "$WORK/ro" &
mounter=$!
eventually test -f "$WORK/ro/root/old"
cmp "$WORK/ro/root/d/numbers" <(seq 100000)
not touch "$WORK/ro/root/x" 2>/dev/null
kill $mounter
wait $mounter
not mountpoint -q "$WORK/ro"
has "$(harness mount --ro "$BOX@nope" "$WORK/ro" 2>&1 || true)" 'no branch or commit "nope"'
