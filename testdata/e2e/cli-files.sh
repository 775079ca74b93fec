# harness cp and harness diff.
new_box
cd "$WORK"
export HARNESS_SANDBOX=$BOX
listing() { (cd "$1" && find . -printf '%p %y %m %T@ %l\n' | sort); }

mkdir -p src/sub/empty src/locked
head -c 2500000 /dev/urandom >src/big
seq 100 >'src/sub/a b'
touch src/locked/file src/$'odd\n\xff'
ln -s /etc/passwd src/absolute
ln -s sub/../../nowhere src/dangling
chmod 751 src/big
chmod 555 src/locked
touch -h -d '2001-02-03 04:05:06.789' src/big src/absolute src/sub
harness cp src "$BOX:/root"
is "$(harness exec -- readlink src/dangling)" sub/../../nowhere
harness cp :src back
is "$(listing back)" "$(listing src)"
diff -r --no-dereference src back
harness cp :src/. back
is "$(listing back | tail -n +2)" "$(listing src | tail -n +2)"
chmod -R u+w src back

# Links on the way are the guest's own, and special files stay there.
harness exec -- sh -c 'mkdir trap; cd trap; ln -s /etc etc; mkfifo pipe; echo x >suid; chmod 6755 suid'
special=pipe
on_gvisor || { special=null && harness exec -- mknod trap/null c 1 3; }
is "$(harness cp :trap/etc/passwd /dev/stdout)" "$(harness exec -- cat /etc/passwd)"
harness cp 'src/sub/a b' :trap/etc/renamed
is "$(harness exec -- tail -n 1 /etc/renamed)" 100
has "$(harness cp :trap . 2>&1)" "trap/$special"
is "$(ls trap)" $'etc\nsuid'
is "$(stat -c %a trap/suid)" 755

has "$(harness cp :missing . 2>&1)" /root/missing
exits 1 harness cp missing :
exits 1 harness cp src/big :no/such/folder
exits 1 harness cp src/big :missing/
exits 1 harness cp :src/big missing/
exits 1 harness cp src :/etc/renamed
exits 2 harness cp src back
exits 2 harness cp src "$BOX@HEAD:/root"

base=$(harness commit)
is "$(harness diff)" ''
harness exec -- sh -c 'cd src; sed -i s/^50$/fifty/ "sub/a b"; rm dangling; printf "\0" >binary; echo more >>big
	chmod 600 locked/file; printf "no newline" >"$(printf "e\033[2J")"'
is "$(harness diff)" 'M	/root/src/big
A	/root/src/binary
D	/root/src/dangling
A	"/root/src/e\033[2J"
M	/root/src/locked/file
M	/root/src/sub/a b'
is "$(harness log -q -n 1)" "$base"
harness diff -p >live.patch
has "$(cat live.patch)" 'now: file, mode 0600'
not grep -q $'\e' live.patch

harness commit
harness diff HEAD~1 HEAD -p | cmp - live.patch
mkdir old
harness cp -q "$BOX@HEAD~1:/root" old 2>/dev/null
(cd old && git apply ../live.patch)
is "$(sed -n 50p 'old/root/src/sub/a b')" fifty
is "$(cat old/root/src/$'e\e[2J')" 'no newline'
for file in big binary; do harness cp ":src/$file" /dev/stdout | cmp - "old/root/src/$file"; done
chmod -R u+w old
exits 1 harness diff missing
