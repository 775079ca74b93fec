# Forks of a real repository are merged by their guest, and come home by a sync.
export HARNESS_SANDBOX=$BOX GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init -q -b main project
cd project
git config user.name ann
git config user.email ann@example.test
seq 30 >text
echo build/ >.gitignore
git add .
git commit -qm first
echo create "$BOX" disk=1G "workspace=$PWD" >"$H/ctl"
cd "$H/$BOX"
cat >fs/usr/local/bin/api <<'END'
#!/bin/sh
exec curl -sS --fail-with-body -d "$2" "$HARNESS_URL/sandboxes/self/$1"
END
chmod +x fs/usr/local/bin/api

base=$(guest "api snapshots {}" | cut -d'"' -f4)
for n in 3 20; do
	guest "api forks '{\"name\": \"$BOX-$n\", \"ref\": \"$base\"}'"
	harness exec "$BOX-$n" -- sh -ec "sed -i 's/^$n\$/line $n/' text; git commit -qam $n; git gc -q; mkdir build; echo $n >build/out
		git clone -q . lib$n"
	has "$(guest "api merge '{\"ref\": \"$BOX-$n\"}'")" '"conflicts":[],"left_out":["/workspace/.git","/workspace/build"]'
done
is "$(guest 'git fsck --strict && git log --format=%s && git status -s' | xargs)" 'first M text ?? lib20/ ?? lib3/'
is "$(guest 'cd lib20 && git fsck --strict && git log --format=%s && git status -s' | xargs)" '20 first'

# A merge that fills the disk leaves whole files, and the next one finishes it.
harness exec "$BOX-3" -- sh -c 'echo >a; head -c 8000000 /dev/urandom >b'
guest 'fallocate -l $(($(stat -f -c %f /) * 4096 - 20000000)) /filler; cat /dev/zero >/rest 2>/dev/null; truncate -s -2M /rest'
refused ctl "merge $BOX-3" 'No space' 'merge again to finish it'
is "$(guest 'ls -A' | xargs)" '.git .gitignore a lib20 lib3 text'
guest 'rm /filler /rest'
is "$(harness merge "$BOX-3")" $'A\t/workspace/b'

cd "$WORK/project"
harness sync
is "$(grep line text | xargs) $(md5sum <b)" "line 3 line 20 $(harness exec "$BOX-3" -- sh -c 'md5sum <b')"
git fsck --strict
