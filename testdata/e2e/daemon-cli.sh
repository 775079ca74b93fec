# The command line on a fresh home: it starts its own daemon, and later talks to one over TLS.
trap 'env -u HARNESS_URL harness shutdown -q' EXIT

# Mistakes are refused before any daemon starts.
exits 2 harness
exits 2 harness frobnicate
exits 2 harness token frobnicate
exits 2 harness ls --frobnicate
exits 2 harness use
exits 2 harness rm ''
exits 2 harness rm -s ''
exits 2 harness -s box token create
exits 2 harness mount --no-mount folder
exits 2 harness mount --ro box@main folder --listen 0
exits 1 harness log
exits 125 harness exec -- true
has "$(harness commit --help)" 'harness commit -m'
is "$(harness __complete chec)" $'checkout\ncheck'
has "$(harness shutdown 2>&1)" 'no daemon'
not test -e "$HARNESS_HOME/daemon.log"

# A daemon that cannot start says why.
touch "$HARNESS_HOME/store"
said=$(exits 1 harness ls 2>&1)
has "$said" "$HARNESS_HOME/store"
rm "$HARNESS_HOME/store" "$HARNESS_HOME/daemon.log"

# Racing commands share one daemon, which keeps none of their descriptors.
is "$(for _ in 1 2 3 4; do harness ls --json 3>&1 & done)" $'[]\n[]\n[]\n[]'
is "$(grep -c msg=serving "$HARNESS_HOME/daemon.log")" 1
not grep -q 'another daemon' "$HARNESS_HOME/daemon.log"

is "$(harness create --name box --image busybox --memory 256M --disk 1G)" box
is "$(harness current)" box
is "$(harness exec -- uname -n)" box
first=$(harness commit -m 'before the "risky" part')
harness branch safe
harness exec -- touch risky
second=$(harness commit -m $'two\nlines\e[2J')
is "$(harness log -q -n 2)" "$second"$'\n'"$first"
has "$(harness log)" 'before the "risky" part'
has "$(harness log)" 'two lines\u001b[2J'
exits 1 harness commit --if-head "$first"
harness checkout safe
exits 1 harness exec -- test -e risky
is "$(harness branches -q)" $'main\nsafe'
has "$(harness branches)" "* safe  ${first:0:12}"
third=$(harness commit --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["id"])')
is "$(harness log --graph -n 3 | sed 's/ [0-9-]*T.*//')" "* ${third:0:12} (HEAD -> safe)
│ * ${second:0:12} (main)
├─╯
* ${first:0:12}"
exits 1 harness drop main
harness branch main -d
harness prune
not grep -q "$second" <(harness log --all -q)
harness gc
harness check
harness set idle 10m
harness ctl set autocommit off
has "$(harness get)" 'idle 10m'
exits 1 harness ctl frobnicate
exits 1 harness ls >/dev/full

# -s beats the environment, which beats the current sandbox.
is "$(harness fork copy)" copy
is "$(harness current)" box
is "$(HARNESS_SANDBOX=copy harness current)" copy
is "$(HARNESS_SANDBOX=copy harness current -s box)" box
is "$(harness -s copy exec hostname)" copy
is "$(harness exec copy -- hostname)" copy
harness stop copy
exits 125 harness exec copy -- true
exits 1 harness use missing
harness use copy
harness rm
exits 1 harness current
harness use box

completed() {
	local COMP_LINE=$1 COMP_POINT=${#1} COMPREPLY
	_harness harness "${1##*[ @]}"
	echo "${COMPREPLY[*]}"
}
source <(harness completion bash)
is "$(completed 'harness rm ')" box
is "$(completed 'harness checkout -s box s')" safe
is "$(completed 'harness diff box@s')" safe
is "$(completed "harness drop ${first:0:6}")" "${first:0:12}"
is "$(completed 'harness log --gr')" --graph
is "$(completed 'harness exec -- touch ')" ''

# The daemon yields to one that is started by hand, and the sandbox goes on.
harness exec -- sh -c 'sleep 1000 >/dev/null 2>&1 &'
# A command on a terminal is hung up, as nobody could reach it again.
harness exec --pty -- sh -c 'echo up; exec cat' < <(sleep 1000) >on-terminal 2>&1 &
on_terminal=$!
eventually grep -q up on-terminal
full=$(harness token create --name full)
reader=$(harness token create --read-only --sandbox box)
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test \
	-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
start_daemon --listen "127.0.0.1:$port" --tls-cert "$WORK/cert.pem" --tls-key "$WORK/key.pem"
harness exec -- pidof sleep
exits 125 wait "$on_terminal"
exits 1 harness exec -- pidof cat

(
	export HARNESS_HOME=$WORK/elsewhere HARNESS_URL=https://127.0.0.1:$port
	has "$(harness ls --token "$full" 2>&1)" --ca-file
	export HARNESS_CA_FILE=$WORK/cert.pem
	has "$(harness ls 2>&1)" HARNESS_TOKEN
	mkdir elsewhere
	printf 'token = "%s"\n' "$reader" >elsewhere/config.toml
	harness use box
	exits 125 harness exec -- true
	is "$(echo in | HARNESS_TOKEN=$full harness exec -- cat)" in
	exits 1 env HARNESS_TOKEN="$full" harness ls --token wrong
	harness cp --token "$full" cert.pem :copy.pem
	harness cp :copy.pem .
	cmp cert.pem copy.pem
	harness token revoke --token "$full" "$(harness token ls --token "$full" | awk '/read-only/ { print $1 }')"
	exits 1 harness ls
	not test -e elsewhere/daemon.log
)

harness rm
is "$(harness ls -q)" ''
harness shutdown
wait "$DAEMON"
not test -e "$HARNESS_HOME/daemon.sock"
