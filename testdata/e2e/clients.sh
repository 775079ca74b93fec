# The rules for the whole tree, from many kinds of client.
new_box
message() { cat head/message; }
commits() { wc -l <log; }

# Shells, with >, >> and tee.
for shell in dash bash zsh "busybox sh"; do
	$shell -c 'echo "branch $0-a" >ctl && echo "branch $0-b" >>ctl && echo "branch $0-c" | tee ctl >/dev/null
		if echo checkout nope >ctl; then exit 1; fi 2>/dev/null
		{ echo "a=$0"; echo "echo from \$a"; } >exec' "${shell%% *}" 2>/dev/null
	is "$(ls branches | grep -c "^${shell%% *}-") $(cat exec)" "3 from ${shell%% *}"
done

# busybox's cat and Python's copyfile use sendfile, and GNU tail seeks to the end.
echo 'seq 3' >exec
busybox cat exec >"$WORK/sent"
python3 -c 'import shutil, sys; shutil.copyfile("exec", sys.argv[1])' "$WORK/copied"
is "$(busybox cat "$WORK/sent" "$WORK/copied" exec | xargs) $(tail -n 1 exec) $(stat -c %s - <exec)" "1 2 3 1 2 3 1 2 3 3 0"
is "$(busybox sh -c 'exec 3<>exec; echo echo own >&3; busybox cat <&3')" own
has "$(busybox cat ctl)" "state running"
: >empty
python3 -c 'import os; os.pwritev(os.open("empty", os.O_RDWR), [b"grown"], 0, os.RWF_APPEND)'
is "$(busybox cat empty)" grown
rm empty
mkdir jobs/slow
echo 'sleep 0.3' >jobs/slow/cmd
echo start >jobs/slow/ctl
is "$(busybox cat jobs/slow/wait)" "exit 0"
rmdir jobs/slow

python3 - <<'END'
import errno, os, tempfile
with open("ctl", "w") as ctl:
    ctl.write("commit from python\n")
assert open("head/message").read() == "from python\n"
try:
    with open("ctl", "w") as ctl:
        ctl.write("checkout nope\n")
    raise AssertionError("no error")
except OSError as e:
    assert e.errno == errno.ENOENT, e
with open("exec", "r+") as script:
    script.write("echo own output")
    script.flush()
    assert script.read() == "own output\n"

def replace(path, text):
    fd, temporary = tempfile.mkstemp(dir=os.path.dirname(path) or ".")
    with os.fdopen(fd, "w") as file:
        file.write(text)
        file.flush()
        os.fsync(fd)
    os.chmod(temporary, 0o644)
    os.replace(temporary, path)

# Renames return at once, and take effect in order.
replace("exec", "sleep 1; echo slow >/root/order; echo renamed")
replace("ctl", "commit after the script")
assert open("err").read() == ""
assert open("head/fs/root/order").read() == "slow\n"
assert open("exec").read() == "renamed\n"
replace("ctl", "checkout nope\n")
assert "nope" in open("err").read()
replace("ctl", "job renamed\n")
assert open("err").read() == ""
replace("jobs/renamed/cmd", "echo by rename")
replace("jobs/renamed/ctl", "start")
assert open("jobs/renamed/wait").read() == "exit 0\n"
assert open("jobs/renamed/stdout").read() == "by rename\n"
END
echo commit after a rename >ctl
is "$(message)" "after a rename"
is "$(ls -A | xargs)" "README agents branches changes commits console ctl diff err events exec fs head jobs log netlog prunable pty reflog results run screen secrets stats status synced"

node - <<'END'
const fs = require("fs"), assert = require("assert");
fs.writeFileSync("ctl", "commit from node\n");
assert.match(fs.readFileSync("log", "utf8"), /^\w+ \S+ from node\n/);
assert.throws(() => fs.writeFileSync("ctl", "branch main\n"), { code: "EEXIST" });
assert.match(fs.readFileSync("err", "utf8"), /exists already.*\n$/);
fs.writeFileSync("exec.tmp", "echo node; exit 4");
fs.renameSync("exec.tmp", "exec");
fs.promises.readFile("exec", "utf8").then((text) => assert.equal(text, "node\nharness: exit 4\n"));
END

# Harmless signals neither fail a call nor run it twice.
before=$(commits)
python3 - <<'END'
import os, signal, threading, time
harmless = [signal.SIGURG, signal.SIGCHLD, signal.SIGWINCH]
for number in harmless:
    signal.signal(number, lambda *_: None)
main, done = threading.get_ident(), threading.Event()
def pester():
    while not done.wait(0.002):
        for number in harmless:
            signal.pthread_kill(main, number)
threading.Thread(target=pester).start()
try:
    for path, text in [("ctl", "commit pestered\n"), ("exec", "sleep 0.2; echo once >>/root/pestered")]:
        with open(path, "w") as file:
            file.write(text)
finally:
    done.set()
END
is "$(($(commits) - before)) $(cat fs/root/pestered)" "1 once"

# A blocked call ends with its process, and stalls nobody meanwhile.
sh -c 'echo "echo begun; until [ -e /tmp/go ]; do sleep 0.1; done; touch /tmp/finished" >exec' &
writer=$!
running() { [[ $(dd if=exec iflag=nonblock status=none) == $'begun\nharness: running, jobs/'* ]]; }
eventually running
cat exec >/dev/null &
reader=$!
echo commit beside a slow script >ctl
is "$(echo 'echo quick' >exec && cat exec)" quick
kill -9 $writer && kill $reader 2>/dev/null || true
exits 137 wait $writer
wait $reader || true
touch fs/tmp/go
eventually test -e fs/tmp/finished

# A slow command holds up no other writer to the same ctl. This one has to boot.
echo create "$BOX-slow" image=busybox memory=130M disk=70M >"$H/ctl" &
eventually holds "$H/$BOX-slow/status" starting
refused "$H/ctl" "rm nobody" "No such file" "no sandbox"
is "$(cat "$H/$BOX-slow/status")" starting
kill -9 $!
eventually holds "$H/$BOX-slow/status" ready
echo rm "$BOX-slow" >"$H/ctl"

# Looking changes nothing, wakes nothing outside fs/, and ends by itself.
mkdir jobs/never-started
start_job endless 'sleep 1000'
echo pause >ctl
before=$(cat log; ls commits jobs)
find "$H/$BOX" -name fs -prune -o -ls >/dev/null
ls -lR --ignore=fs . >/dev/null && ls -l >/dev/null && stat fs/ >/dev/null
exits 1 grep -r --exclude-dir=fs "no file has this" "$H/$BOX"
is "$(key state)" paused
exits 1 grep -r "no file has this" "$H/$BOX"
is "$(cat log; ls commits jobs)" "$before"

# Only the user who mounted it gets in.
if [ "$(id -u)" = 0 ]; then
	not setpriv --reuid 65534 --regid 65534 --clear-groups cat ctl 2>/dev/null
fi

# mkdir returns at once, and what comes next waits for ready.
mkdir "$H/$BOX-default"
is "$("$H/$BOX-default/run" hostname) $(key image "$H/$BOX-default/ctl")" "$BOX-default debian"
