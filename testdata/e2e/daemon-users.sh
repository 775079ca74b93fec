# An image's USER, and any other, in commands, terminals, copies, shares and ssh.
. "$E2E/outside.bash"
mkdir "$HARNESS_HOME/harnesses"
echo 'command = ["sh"]' >"$HARNESS_HOME/harnesses/shell.toml"
start_daemon
export HARNESS_SANDBOX=$BOX
says_so() {
	local said
	if said=$("${@:2}" 2>&1 </dev/null); then fail "\`${*:2}\` succeeded"; fi
	has "$said" "$1"
}
as() { harness exec --user "$1" -- sh -ec "$2" </dev/null | xargs; }
inside() { harness exec -- sh -ec "$1" </dev/null | xargs; }
owners() { as root "stat -c %u:%g $*"; }

# Like Alpine, it has busybox alone, and a profile that overwrites PATH.
mkdir -p root/{bin,etc,home/app,opt/tools} data tree/sub
cp "$(command -v busybox)" root/bin/
for applet in sh cat id stat su tty; do ln -s busybox "root/bin/$applet"; done
printf '%s\n' root:x:0:0::/root:/bin/sh app:x:1000:100::/home/app:/bin/sh service:x:2:2::/nowhere:/bin/false >root/etc/passwd
printf '%s\n' root:x:0: users:x:100: wheel:x:10:app >root/etc/group
printf '%s\n' 'export PATH=/sbin:/bin' 'for script in /etc/profile.d/*.sh; do . "$script"; done' >root/etc/profile
tar -C root --owner 0 --group 0 --exclude ./home/app -cf layer.tar .
tar -C root --owner 1000 --group 100 -rf layer.tar ./home/app
jq -n --arg sum "$(sha256sum <layer.tar | cut -c-64)" \
	'{config: {User: "app", Env: ["PATH=/opt/tools:/bin"]}, rootfs: {diff_ids: ["sha256:" + $sum]}}' >config.json
echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
tar -cf app.tar manifest.json config.json layer.tar
echo text >tree/sub/file
echo mine >data/private
chmod 600 data/private

harness create "$BOX" --image ./app.tar --memory 192M --disk 256M --net none >/dev/null
box=$H/$BOX
is "$(key user "$box/ctl")" app
gets 200 GET "/sandboxes/$BOX"
is "$(field '.user, .work_dir' | xargs)" 'app /home/app'
describe='id -u; id -G; echo $USER $LOGNAME $HOME $PWD'
is "$(inside "$describe; echo \$SHELL")" '1000 100 10 app app /home/app /home/app /bin/sh'
is "$(as root "$describe")" '0 0 root root /root /root'
is "$(as app:wheel 'id -G')" 10
is "$(as 4242:43 "$describe")" '4242 43 4242 4242 / /'
says_so 'no user "nosuch"' harness exec --user nosuch -- id
says_so 'no group "nosuch"' harness exec --user app:nosuch -- id
says_so 'is no user' harness exec --user a:b:c -- id
says_so 'cannot be ""' harness exec --user '' -- id
says_so 'may not enter' harness exec --cwd /root -- id

# Scripts, jobs and the API.
is "$(echo 'id -u' >"$box/exec" && cat "$box/exec")" 1000
mkdir "$box/jobs/other"
echo 'id -u' >"$box/jobs/other/cmd"
echo service >"$box/jobs/other/user"
echo start >"$box/jobs/other/ctl"
is "$(cat "$box/jobs/other/"{wait,stdout} | xargs)" 'exit 0 2'
harness job start named 'id -u' --user 7
harness job wait named
is "$(harness job output named)" 7
gets 200 POST "/sandboxes/$BOX/exec" -d '{"command": "id -u", "user": "root"}'
is "$(field .stdout)" 0

# The standard streams open by name, also after a change of user.
streams='cat /dev/stdin >/dev/stdout; echo two >/dev/fd/1; echo three >/dev/stderr'
is "$(echo one | harness exec -- sh -ec "$streams" 2>err | xargs) $(cat err)" 'one two three'
on_gvisor || is "$(echo one | harness exec -u root -- su app -c "$streams" 2>err | xargs) $(cat err)" 'one two three'
is "$(harness exec -t -- sh -c 'stat -c %u $(tty) >$(tty)' </dev/null | tr -d '\r')" 1000
is "$(harness exec -t -u root -- su app -c '! (: </dev/stdin) 2>/dev/null && echo ok >/dev/stdout' </dev/null | tr -d '\r')" ok

# A login shell keeps the PATH of the image, or the one that it is given.
is "$(inside 'sh -lc "echo \$PATH"')" /opt/tools:/bin:/sbin
is "$(harness exec -e PATH=/mine:/bin -- sh -lc 'echo $PATH' </dev/null)" /mine:/bin:/sbin
has "$(echo 'echo =$USER=$PATH=; exit' | harness exec -t -u service)" =service=/opt/tools:/bin:/sbin=

# What comes in is the user's, with the folders made for it.
harness cp tree "$BOX:"
harness cp -u 7:8 tree "$BOX:/tmp"
gets 201 PUT "/sandboxes/$BOX/files/tmp/new/put" -d text
gets 201 PUT "/sandboxes/$BOX/files/tmp/roots?user=root" -d text
mkdir "$box/fs/tmp/made"
echo text >"$box/fs/tmp/made/written"
is "$(owners /home/app/tree /home/app/tree/sub/file /tmp/new /tmp/new/put /tmp/made /tmp/made/written)" "$(echo 1000:100{,,,,,})"
is "$(owners /tmp/tree/sub /tmp/tree/sub/file /tmp/roots)" '7:8 7:8 0:0'
says_so 'no user "nosuch"' harness cp -u nosuch tree "$BOX:/tmp/never"
not test -e "$box/fs/tmp/never"

# ssh logs in as the sandbox's user, or as the one that it names.
harness ssh --config >config
is "$(echo 'echo $USER $PATH' | ssh -T -F config "$BOX")" 'app /opt/tools:/bin:/sbin'
is "$(harness ssh -u root -- id -u </dev/null)" 0
is "$(ssh -F config "nosuch@$BOX" id -u 2>err </dev/null)" 1000
has "$(cat err)" 'no user "nosuch"'
says_so 'no user "nosuch"' harness ssh -u nosuch -- id
says_so 'no user "nosuch"' scp -F config config "+nosuch@$BOX:"
scp -F config -r tree "$BOX:sent"
is "$(owners /home/app/sent /home/app/sent/sub/file)" '1000:100 1000:100'

# A share's files are those of whoever looks, and stay the host user's.
echo share "$WORK/data" /data >"$box/ctl"
is "$(inside 'stat -c %u:%g /data /data/private; cat /data/private; echo new >/data/new; stat -c %u /data/new')" '1000:100 1000:100 mine 1000'
is "$(owners /data /data/private /data/new)" '0:0 0:0 0:0'
is "$(stat -c %u data/new)" "$(id -u)"

# The certificates that a secret needs can be read.
echo an-example-value | harness secret TOKEN host.internal >/dev/null
inside 'cat "$SSL_CERT_FILE" >/dev/null'

# The user is looked up at each use, and belongs to the history.
harness commit -m before >/dev/null
as root 'echo late:x:55:55::/tmp:/bin/sh >>/etc/passwd'
refused "$box/ctl" 'set user nosuch' 'Invalid argument' 'no user "nosuch"'
harness set user late
harness commit -m after >/dev/null
is "$(inside "$describe")" '55 55 late late /tmp /tmp'
harness checkout HEAD~1 >/dev/null
is "$(inside 'id -u')" 1000
harness checkout main >/dev/null
is "$(inside 'id -u')" 55
harness export --format oci -o out.tar HEAD
is "$(tar -xOf out.tar "$(tar -xOf out.tar manifest.json | jq -r '.[0].Config')" | jq -r .config.User)" late
harness rm "$BOX"
harness images rm ./app.tar

# Debian, with a workspace. A container shows the same, and sooner.
debian() { harness create "$BOX" --image debian --memory 256M --backend "$backend" "$@" >/dev/null; }
backend=$(key backend "$H/ctl")
[ "$(id -u)" != 0 ] || backend=container
says_so 'no user "nosuch"' debian --user nosuch
not test -e "$box"
git init -q -b trunk seed
commit_file seed first
commits='echo $USER >>file; git -c user.name=a -c user.email=a@localhost commit -qam "$USER"'
debian --user nobody --workspace seed --net none --env PATH=/mine:/usr/bin --setup 'id -un >made'
is "$(inside "cat made; rm made; $commits; find . ! -user nobody; bash -lc 'echo \$PATH' | cut -d: -f1,2")" 'nobody /mine:/usr/bin'
mkdir seed/new
echo host >seed/new/file
harness sync >/dev/null
is "$(tail -n 1 seed/file) $(inside 'cat new/file; find . ! -user nobody')" 'nobody host'
has "$(git -C seed log --all --format=%s)" nobody
git init -q shared
echo share "$WORK/shared" /shared >"$box/ctl"
for user in nobody root; do as "$user" 'git -C /shared status >/dev/null'; done
harness set harness shell
mkdir "$box/agents/a"
echo 'id -un; stat -c %U /var/lib/harness/agents/a/hook' >"$box/agents/a/prompt"
is "$(xargs <"$box/agents/a/reply")" 'nobody nobody'

# A merge from a sandbox of another user, and a new user, leave the workspace writable.
harness fork "$BOX-fork" >/dev/null
harness -s "$BOX-fork" set user daemon
harness exec "$BOX-fork" -- sh -ec "$commits; echo theirs >added" </dev/null
harness merge "$BOX-fork" >/dev/null
is "$(inside 'cat added; find . ! -user nobody')" theirs
harness rm "$BOX-fork" "$BOX"

git clone -q --bare seed git/app.git
serve port
debian --user nobody --net "host.internal:$port" --git "http://host.internal:$port/git/app.git"
is "$(inside 'echo pushed >file; find . ! -user nobody')" ''
harness push
is "$(git -C git/app.git show trunk:file)" pushed
harness rm "$BOX"
stop_daemon
