# Ways into a guest: a forwarded port, the API's proxy, and SSH.
. "$E2E/outside.bash"
new_box "$BOX" net=none
export HARNESS_SANDBOX=$BOX
mkdir -p fs/www/cgi-bin
echo hello >fs/www/page
printf '#!/bin/sh\necho; echo "$REQUEST_METHOD $QUERY_STRING ${HTTP_AUTHORIZATION-none} $(cat)"\n' >fs/www/cgi-bin/tell
printf '#!/bin/sh\nprintf "HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n"\nwhile read -r line; do [ "$line" != ping ] || echo pong; done\n' >fs/www/upgrade
chmod +x fs/www/cgi-bin/tell fs/www/upgrade
guest 'httpd -p 80 -h /www; nc -ll -p 81 -e /www/upgrade </dev/null >/dev/null 2>&1 &'
page() { curl -sS --noproxy '*' -m $((120 * SLOW)) "http://127.0.0.1:$port/page"; }

port=$(harness forward 0 80)
is "$(key forward)" "$port 80"
grep -q "0100007F:$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp
is "$(page)" hello
echo pause >ctl
is "$(page)" hello
echo fork "$BOX-twin" >ctl
is "$(key forward "$H/$BOX-twin/ctl")" ''
refused "$H/$BOX-twin/ctl" "forward $port 80" 'in use' "$port"
echo rm "$BOX-twin" >"$H/ctl"
echo forward -d "$port" >ctl
not page 2>/dev/null

gets 200 POST "/sandboxes/$BOX/port/80/cgi-bin/tell?a=b%20c" -d body -H 'Authorization: Bearer mine'
is "$(cat "$WORK/body")" 'POST a=b%20c none body'
gets 502 GET "/api/sandboxes/$BOX/port/82/"
# There a restore can end the accept of BusyBox's nc, which then exits.
if on_debians_gvisor; then guest 'pidof nc >/dev/null || { nc -ll -p 81 -e /www/upgrade </dev/null >/dev/null 2>&1 & until netstat -ltn | grep -q ":81 "; do sleep 0.1; done; }'; fi
python3 - "$WORK/socket" "$BOX" <<'END'
import socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(sys.argv[1])
link.sendall(f"GET /sandboxes/{sys.argv[2]}/port/81/ HTTP/1.1\r\nHost: harness\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
lines = link.makefile("rb")
assert b" 101 " in lines.readline()
while lines.readline().strip():
    pass
link.sendall(b"ping\n")
assert lines.readline() == b"pong\n"
END

cd "$WORK"
is "$(echo in | harness ssh -- 'cat; hostname')" $'in\n'"$BOX"
harness ssh --config >config
exits 7 ssh -F config "$BOX" exit 7 </dev/null
has "$(ssh -F config -tt "$BOX" tty </dev/null)" /dev/pts/
head -c 300000 /dev/urandom >sent
scp -F config sent "$BOX:copy"
echo 'get /root/copy back' | sftp -F config -b - "$BOX" >/dev/null
cmp sent back
echo authorize -d "$(key authorized "$H/$BOX/ctl")" >"$H/$BOX/ctl"
exits 255 ssh -F config -o BatchMode=yes "$BOX" true </dev/null 2>/dev/null
