# Real clients use a credential that the guest never holds: curl, and git with a real server.
. "$E2E/outside.bash"
value=$(openssl rand -hex 20)
certify host.internal
serve guarded cert.pem key.pem "$value"
serve other cert.pem key.pem "$value"
serve plain
echo "net = 'host.internal:$guarded,host.internal:$other,host.internal:$plain'" >>"$HARNESS_HOME/config.toml"
SSL_CERT_FILE=$WORK/cert.pem start_daemon

git init -q -b trunk seed
commit_file seed 1
commit_file seed 2
git clone -q --bare seed git/app.git

clone="git=https://host.internal:$guarded/git/app.git branch=work base=trunk depth=1 token=FORGE push=on"
refused "$H/ctl" "create $BOX $clone" 'No such file' FORGE
echo "$value" >"$H/.secrets/FORGE"
echo secret FORGE host.internal:443 >"$H/ctl"
refused "$H/ctl" "create $BOX $clone" 'Invalid argument' "not sent to host.internal:$guarded"
echo secret FORGE "host.internal:$guarded" >"$H/ctl"
echo create "$BOX" "$clone" >"$H/ctl"
cd "$H/$BOX"
export HARNESS_SANDBOX=$BOX
is "$(guest 'git branch --show-current; git rev-list --count HEAD; cat file' | xargs)" 'work 1 2'

# The value goes to its own host alone, and what comes back is scrubbed.
ask() { guest "curl -sS -H \"Authorization: Bearer \$$1\" https://host.internal:$2/echo"; }
echo "$value" | harness secret MINE "host.internal:$other"
is "$(ask MINE "$other")" "welcome ${value//?/*}"
is "$(ask MINE "$guarded")" stranger
is "$(ls secrets | xargs) $(cat secrets/MINE)" 'FORGE MINE '
has "$(cat netlog)" MINE
# The guest's own store trusts the daemon, and that is no change of the user's.
is "$(guest "env -i curl -sS https://host.internal:$other/echo")" stranger
is "$(harness diff -- /etc /usr)" ''
placeholder=$(guest 'echo $MINE | tee /root/placeholder')
echo commit >ctl
python3 - "$value" "$placeholder" <<'END'
import base64, sys
value, placeholder = (word.encode() for word in sys.argv[1:])
offsets = {"memory": [], "disk": [], "state": []}
for line in open("head/manifest"):
    name, offset, _ = line.split()
    offsets[name].append(int(offset))
for name in "memory", "disk":
    with open("head/" + name, "rb") as file:
        # What the manifest leaves out is zeros.
        data = b"".join(file.read(4096) for offset in offsets[name] if file.seek(offset) >= 0)
    assert placeholder in data, name
    assert value not in data and base64.b64encode(b"x-access-token:" + value) not in data, name
END
gets 200 GET "/sandboxes/$BOX/secrets"
# Overlays are the guest's disk again, and gigabytes of holes.
exits 1 grep -rqa --exclude-dir=vm --exclude='*.overlay' -D skip "$value" "$HARNESS_HOME" "$WORK/body"

echo fork "$BOX-twin" >ctl
harness secret -d MINE
is "$(guest 'echo ${MINE-unset}') $(key push "$H/$BOX-twin/ctl")" 'unset '
has "$(cd "$H/$BOX-twin" && ask MINE "$other")" welcome
echo rm "$BOX-twin" >"$H/ctl"

mkdir "$WORK/apt"
printf 'Package: sample\nVersion: 1\nArchitecture: all\nFilename: ./sample.deb\nSize: 1\nDescription: sample\n' >"$WORK/apt/Packages"
has "$(guest "rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://host.internal:$plain/apt ./' >/etc/apt/sources.list
	apt-get update -qq && apt-cache policy sample")" 'Candidate: 1'

# Secrets, the policy and forwards outlast the daemon, and removal pushes first.
port=$(harness forward 0 80)
guest 'echo 3 >file'
stop_daemon
SSL_CERT_FILE=$WORK/cert.pem start_daemon
grep -q "0100007F:$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp
harness deny "host.internal:$guarded"
refused "$H/ctl" "rm $BOX" 'format error' 'set push off'
harness allow "host.internal:$guarded"
harness rm
is "$(git -C git/app.git show work:file)" 3
stop_daemon
