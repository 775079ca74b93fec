# fs/ is a real filesystem. What the host does is checked from inside the guest.
new_box
box=$PWD
# inside SCRIPT runs in the guest's /root, wherever this shell is.
inside() { "$box/run" sh -c "$1" </dev/null; }
umask 022

# It is the root disk alone.
is "$(find fs/proc fs/sys fs/dev fs/run -mindepth 1)" ""
inside 'echo scratch >/tmp/t'
is "$(cat fs/tmp/t) $(stat -c %a fs/tmp)" "scratch 1777"
is "$(stat -f -c '%S %b %c' fs)" "$(inside 'stat -f -c "%S %b %c" /')"
cd fs/root

# Names and links.
mkdir -p a/b
echo one >a/b/f
echo replaced >a/g
mv a/b/f a/g
mv a c
ln c/g hard
ln -s c/g soft
ln -s /root/c/g absolute
mkfifo fifo
is "$(inside 'cat soft; stat -c %h hard; readlink absolute; stat -c %F fifo; ls c' | xargs)" "one 2 /root/c/g fifo b g"
is "$(readlink soft absolute | xargs) $(cat absolute)" "c/g c/g one"
inside 'ln -s ../etc/hosts l1; ln -s /etc/hosts l2; ln -s ../../../etc/hosts l3; ln -s soft/../todo l4'
is "$(readlink l? | xargs)" "../etc/hosts ../etc/hosts ../etc/hosts todo"
[ hard -ef c/g ]
has "$(rmdir c 2>&1 || true)" "Directory not empty"
has "$(ln hard ../../hard 2>&1 || true)" "Invalid cross-device link"

# Attributes.
chown 12:34 hard
chown -h 56:78 soft
chmod 4751 hard
touch -d @1000000000.123456789 hard
touch -a -d @5000000000 hard
if on_debians_gvisor; then # it caches each name's attributes
	attributed=hard
fi
is "$(inside 'stat -c "%a %u:%g %X %Y" '"${attributed:-c/g}"'; stat -c %u:%g soft' | xargs)" "4751 12:34 5000000000 1000000000 56:78"
is "$(stat -c %.9Y "${attributed:-c/g}")" 1000000000.123456789

# An append lands at the end, wherever the guest has moved that.
exec 3>>log
echo 1 >&3
inside 'echo 2 >>log'
echo 3 >&3
exec 3>&-
is "$(xargs <log)" "1 2 3"
truncate -s 2 log
is "$(inside 'cat log')" 1

# A sparse file may be larger than the disk.
truncate -s 5G sparse
printf end >>sparse
is "$(inside 'stat -c %s sparse; tail -c 3 sparse' | xargs)" "$(((5 << 30) + 3)) end"
cmp <(dd if=sparse bs=4096 skip=1048576 count=1 status=none) <(head -c 4096 /dev/zero)
if ! on_gvisor; then # it counts a file's blocks by its size
	is "$(inside 'stat -c %b sparse')" 8
	fallocate -l 1M sparse
	is "$(stat -c %b sparse)" 2056
	fallocate --punch-hole -l 1M sparse
	is "$(inside 'stat -c %b sparse')" 8
fi
rm sparse

on_debians_gvisor || python3 - <<'PYTHON'
import os

os.setxattr("log", "user.kept", b"\0\xff")
os.setxattr("log", "user.gone", b"")
os.removexattr("log", "user.gone")
assert os.listxattr("log") == ["user.kept"]
assert os.getxattr("log", "user.kept") == b"\0\xff"
PYTHON
python3 - <<'PYTHON'
import mmap

with open("mapped", "w+b") as file:
    file.truncate(3 * 4096)
    with mmap.mmap(file.fileno(), 0) as pages:
        pages[4094:4100] = b"across"
PYTHON
is "$(inside 'tr -d "\0" <mapped')" across
inside 'cp /bin/busybox echo'
is "$(./echo mapped and run)" "mapped and run"

# A folder whose listing takes several messages, and names of any bytes.
long=$(printf %0240d 0)
inside "mkdir large; seq 5000 | sed s,^,large/$long, | xargs touch"
is "$(ls -U large | sort)" "$(seq 5000 | sed "s/^/$long/" | sort)"
mkdir odd
for name in ' ' -rf '*' 'a\b' $'two\nlines' $'\xff\xfe' '日本語' ... "$(printf %0255d 0)"; do
	printf %s "$name" >"odd/$name"
done
is "$(inside 'cd odd; n=0; for f in * ...; do [ "$(cat "./$f")" = "$f" ] && n=$((n + 1)); done; echo $n')" 9
has "$(touch "$(printf %0256d 0)" 2>&1 || true)" "File name too long"

# Everyday tools.
export GIT_CONFIG_GLOBAL=$WORK/gitconfig
git config --global user.name tester
git config --global user.email tester@example.com
source=$WORK/source
mkdir -p "$source/sub/empty"
seq 50000 >"$source/sub/numbers"
echo 'one two' >"$source/text"
install -m 750 /dev/null "$source/script"
ln "$source/text" "$source/sub/hard"
ln -s ../text "$source/sub/soft"
facts() { (cd "$1" && find . -printf '%y %m %n %Ts %l %p\n' | sort && find . -type f | sort | xargs md5sum); }
mkdir untarred
tar cC "$source" . | tar xC untarred
cp -a untarred copied
rsync -aH "$source/" synced
is "$(rsync -aHi "$source/" synced)" ""
mkdir "$WORK/back"
inside 'tar cC copied .' | tar xC "$WORK/back"
for copy in untarred copied synced; do is "$(facts $copy)" "$(facts "$source")"; done
diff -r --no-dereference "$source" "$WORK/back"

git -C "$source" init -q -b main --template=
git -C "$source" add .
git -C "$source" commit -qm first
git clone -q --template= "$source" clone
is "$(git -C clone status --short)" ""
sed -i s/one/1/ clone/text
vim -u NONE -i NONE -N -es -c 'set writebackup backupcopy=no' -c '%s/two/2/' -c wq clone/text
is "$(inside 'cat clone/text; echo more >>clone/script')" "1 2"
is "$(git -C clone status --short | xargs)" "M script M text"
git -C clone commit -qam second
git -C "$source" pull -q "$PWD/clone"
is "$(cat "$source/text" "$source/script" | xargs)" "1 2 more"
rm -r untarred copied

# Neither side sees the past, even where size and time stay the same.
for n in 1 2 3 4 5; do
	not test -e "made$n"
	echo "h$n" >turn
	touch -d @1 turn
	is "$(cat turn)" "h$n"
	is "$(inside "cat turn; echo g$n >turn; touch -d @1 turn; : >made$n")" "h$n"
	is "$(cat turn "made$n")" "g$n"
done
echo 'rm made1; mkdir made1' >"$box/exec"
test -d made1

# Open files outlive a commit and a pause, but not a checkout. A current folder does.
cd c
exec 3<g 4>>g
echo commit >"$box/ctl"
echo two >&4
echo pause >"$box/ctl"
on_debians_gvisor || is "$(python3 -c 'import os; print(os.getxattr("'"$box"'/head/fs/root/log", "user.kept"))')" "b'\x00\xff'"
is "$(xargs <&3)" "one two"
exec 5<g
touch later
echo checkout -f HEAD >"$box/ctl"
has "$(cat <&5 2>&1 || true)" "Stale file handle"
has "$({ echo lost >&4; } 2>&1 || true)" "Stale file handle"
is "$(ls | xargs) $(cat g)" "b g one"
exec 3<&- 4>&- 5<&-
echo still here >h
is "$(inside 'cat c/h')" "still here"

# The folder may even be absent for a while.
echo checkout -f HEAD~1 >"$box/ctl"
not cat g 2>/dev/null
echo checkout -f main >"$box/ctl"
is "$(cat g)" one
