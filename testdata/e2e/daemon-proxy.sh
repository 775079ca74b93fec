# Wildcards and ranges, for a daemon behind a proxy that wants a password.
. "$E2E/outside.bash"
echo hello >page
serve web
serve_proxy "80=$web" "8080=$web"
start_proxied_daemon direct.mirror-.test
new_box "$BOX" 'net=*.mirror-.test'
export HARNESS_SANDBOX=$BOX
fetch() { guest "wget -qO- http://$1/page"; }
fails() { has "$(fetch "$1" 2>&1 || true)" "$2"; }

# Port 80 is forwarded and any other is tunnelled, by name.
is "$(fetch a.mirror-.test) $(fetch b.a.mirror-.test:8080)" 'hello hello'
is "$(cat "$WORK/proxy.log")" $'GET http://a.mirror-.test/page\nCONNECT b.a.mirror-.test:8080'
has "$(cat netlog)" "allowed tcp a.mirror-.test:80: through the host's proxy"
not grep -q swordfish netlog ctl <(guest env)

# None of these reaches the proxy.
fails mirror-.test 'bad address'
fails evilmirror-.test 'bad address'
fails direct.mirror-.test 'bad address'
has "$(guest "wget -qO- --header 'Host: other-.test' http://a.mirror-.test/page" 2>&1 || true)" 421
harness deny '*.a.mirror-.test' a.mirror-.test:8000-8100
fails b.a.mirror-.test 'bad address'
fails a.mirror-.test:8080 refused
is "$(wc -l <"$WORK/proxy.log")" 2
has "$(cat netlog)" 'denied tcp a.mirror-.test:8080: the rule deny a.mirror-.test:8000-8100'

# Ranges go by the address that is dialled, and the widest opens no loopback port.
gets 200 POST "/sandboxes/$BOX/ctl" -d 'set net 0.0.0.0/0,*'
fails "host.internal:$web" refused
echo allow "127.0.0.0/8:$web" >ctl
is "$(fetch "host.internal:$web") $(fetch "10.0.2.2:$web")" 'hello hello'
echo deny 127.0.0.0/24 >ctl
fails "host.internal:$web" refused
is "$(wc -l <"$WORK/proxy.log")" 2
stop_daemon
