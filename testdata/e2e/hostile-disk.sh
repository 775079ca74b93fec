# A guest scribbles over its own disk. Its commits then fail to read, and say why.
new_box
guest 'mkdir folder; seq 300 | sed s,^,folder/, | xargs touch; seq 100000 >file; echo fine >bystander'
echo commit sound >ctl
daemon=$(key pid "$HARNESS_HOME/lock")
ask() { debugfs -R "$1" branches/main/disk 2>/dev/null; }
# inode_at PATH prints the byte offset of an inode.
inode_at() { echo $(($(ask "imap $1" | sed -n 's/.*block \([0-9]*\), offset \(.*\)/\1 * 4096 + \2/p'))); }

# scribble OFFSET LENGTH commits the sound machine with those bytes overwritten.
# The guest freezes its filesystem first, which then never writes over the damage.
scribble() {
	echo checkout -f main >ctl
	echo checkout -b "at$1" >ctl
	guest "yes scribble | head -c $2 >/run/junk
		fsfreeze --freeze /
		dd if=/run/junk of=/dev/vda bs=$2 seek=$1 oflag=seek_bytes conv=notrunc,fsync 2>/dev/null"
	echo commit >ctl
}

# unreadable CAUSE COMMAND…
unreadable() {
	echo set autocommit off >ctl # a success clears err
	is "$(cat err)" ""
	has "$(timeout $((120 * SLOW)) "${@:2}" 2>&1 >/dev/null || true)" "Input/output error"
	has "$(cat err)" "the files of commit $(head -c 12 head/id) cannot be read"
	has "$(cat err)" "$1"
}

# The extents of one file, and a block of one folder: the rest is still there.
scribble $(($(inode_at /root/file) + 40)) 60
unreadable inode cat head/fs/root/file
unreadable inode cat head/changes
is "$(cat head/fs/root/bystander)" fine

scribble $(($(ask 'bmap /root/folder 0') * 4096)) 4096
unreadable folder ls head/fs/root/folder
unreadable folder cat head/changes
is "$(cat head/fs/root/bystander)" fine

# The group descriptors and the superblock: nothing is.
scribble 4096 4096
unreadable group ls head/fs/
unreadable group cat head/changes

scribble 1024 1024
unreadable superblock ls head/fs/
unreadable superblock cat head/changes
is "$(ls head/ | xargs)" "changes chunks disk fs id manifest memory message parent state time"

echo checkout -f main >ctl
cmp fs/root/file <(seq 100000)
cmp head/fs/root/file <(seq 100000)
is "$(key pid "$HARNESS_HOME/lock")" "$daemon"
