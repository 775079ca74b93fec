# The README's example, as written, on the default image.
echo create "$BOX" >"$H/ctl" && cd "$H/$BOX"
start_counter
read -r pid n < <(count)
is "$n" 1

echo 'echo v1 > /root/note' > exec
echo commit first note > ctl
echo checkout -b try > ctl
echo v2 > fs/root/note
./run grep -q v2 /root/note && echo commit second note > ctl
changed=$(diff -r branches/main/fs/root branches/try/fs/root || true)
has "$changed" $'< v1\n---\n> v2'
is "$(count)" "$pid 2"
is "$(count)" "$pid 3"
echo checkout main > ctl

is "$(cat fs/root/note)" v1
is "$(count)" "$pid 2"
is "$(key branch) $(key state) $(key image) $(cat status)" "main running debian ready"
is "$(cut -d' ' -f3- log)" $'first note\ncreate example'
is "$(guest 'hostname; pwd; id -u')" $'example\n/root\n0'
guest 'bash --version && curl --version && git --version && apt-get --version && test -s /etc/ssl/certs/ca-certificates.crt' >/dev/null

# glibc finds the guest's name both ways, also over TCP, and both addresses of localhost.
is "$(guest 'getent hosts 127.0.1.1; RES_OPTIONS=use-vc getent hosts example' | xargs)" '127.0.1.1 example 127.0.1.1 example'
addresses='127.0.0.1 ::1'
if on_gvisor; then addresses='::1 127.0.0.1'; fi
is "$(guest 'getent ahosts localhost' | cut -d' ' -f1 | uniq | xargs)" "$addresses"
