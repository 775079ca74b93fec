# Real clients trust a secret's host, as any user and with no variables, and no
# commit shows it. $BACKEND is the sandbox's, or empty for the usual one.
# The host needs Node and a JDK.
. "$E2E/outside.bash"
here=$E2E/../tools/secrets value=$(openssl rand -hex 20)
welcome="welcome ${value//?/*}"

# What the guest is lent: a Node with roots of its own, a Java, and gRPC.
mkdir lent
cp "$here/rpc.py" "$(command -v node)" lent
javac -d lent "$here/Fetch.java"
jlink --add-modules java.net.http,jdk.crypto.ec --output jdk
wheels() { python3 -m pip install -q --disable-pip-version-check --root-user-action ignore --no-compile --only-binary :all: --target "$@"; }
wheels host-python grpcio
wheels lent/python --python-version 3.13 grpcio requests
(cd lent && apt-get download -qq ca-certificates-java 2>/dev/null)

certify host.internal
seq 99999 | tee plain | gzip >stored.gzip
node "$here/server.js" web.port "$value" &
node "$here/server.js" other.port "$value" &
PYTHONPATH=host-python python3 "$here/rpc.py" serve rpc.port "$value" &
for name in web other rpc; do
	eventually test -s "$name.port"
	read -r "$name" <"$name.port"
done
url=https://host.internal:$web
SSL_CERT_FILE=$WORK/cert.pem start_daemon

export HARNESS_SANDBOX=$BOX
harness create "$BOX" --image dev --net "host.internal:$web,host.internal:$other,host.internal:$rpc" ${BACKEND:+--backend "$BACKEND"}
echo share "$WORK/lent" /lent >"$H/$BOX/ctl"
harness cp jdk "$BOX:/opt/jdk"
harness cp cert.pem "$BOX:/root/own.crt"
harness commit -m before
echo "$value" | harness secret TOKEN "host.internal:$web" "host.internal:$rpc"
cd "$H/$BOX"
token=$(guest 'echo $TOKEN')

curl="curl -fsS -H 'Authorization: Bearer $token'"
wget="wget -qO- --header 'Authorization: Bearer $token' $url"
python="python3 -c \"from urllib.request import *; print(urlopen(Request('$url', headers={'Authorization': 'Bearer $token'})).read().decode(), end='')\""
requests="env PYTHONPATH=/lent/python python3 -c \"import requests; print(requests.get('$url', headers={'Authorization': 'Bearer $token'}).text, end='')\""
node="node -e \"require('https').get('$url', {headers: {authorization: 'Bearer $token'}}, r => r.pipe(process.stdout))\""
java="/opt/jdk/bin/java -cp /lent Fetch $url $token"

# welcomed WAY CLIENT…
welcomed() {
	local client
	for client in "${@:2}"; do
		is "$(./run $1 "$client" </dev/null)" "$welcome"
	done
}
bare='env -i PATH=/usr/bin sh -c'
welcomed "$bare" "$curl $url" "$curl --cacert /root/own.crt --capath /etc/ssl/certs $url" "$wget" "$python" "$node" "$java"
welcomed 'su - user -c' "$wget" "$requests" "/lent/$node" "$java"
welcomed 'sudo -u user sh -c' "$curl $url" "$requests" "/lent/$node"

# Bodies, in both versions.
for version in 1.1 2; do
	is "$(guest "$curl --http$version -w '%{http_version}' $url" | xargs)" "$welcome $version"
	is "$(guest "$curl --http$version $url/stored.gzip | cksum")" "$(cksum <"$WORK/stored.gzip")"
	for coding in gzip deflate br; do
		is "$(guest "$curl --http$version --compressed $url/$coding" | xargs)" "wait $welcome"
	done
done
is "$(guest "PYTHONPATH=/lent/python python3 /lent/rpc.py call host.internal:$rpc")" 'all calls work'

changed() { harness diff "$@" -- /etc /usr /opt; }
is "$(changed)" ''
harness commit -m with
harness fork "$BOX-twin"
(cd "$H/$BOX-twin" && welcomed "$bare" "$wget")
is "$(changed HEAD~1 "$BOX-twin")" ''
harness rm "$BOX-twin"

if [ -n "$BACKEND" ]; then # the rest takes too long under emulation
	# The user adds a CA, and packages make every store anew, all within one job.
	guest "cp /root/own.crt /usr/local/share/ca-certificates/ && update-ca-certificates --fresh >/dev/null && $wget | grep -q welcome"
	is "$(guest "curl -fsS https://host.internal:$other")" stranger
	is "$(guest "{ ln -s /opt/jdk/bin/java /opt/jdk/bin/keytool /usr/bin && dpkg -i /lent/*.deb && dpkg-trigger --by-package dpkg update-ca-certificates-java-fresh && dpkg --configure -a; } >&2
		/opt/jdk/bin/java -Djavax.net.ssl.trustStore=/etc/ssl/certs/java/cacerts -cp /lent Fetch $url $token")" "$welcome"

	# A cacerts in PKCS12, as newer JDKs have.
	guest 'cd /opt/jdk/lib/security && rm cacerts && /opt/jdk/bin/keytool -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE \
		-importcert -noprompt -alias own -file /root/own.crt -keystore cacerts -storetype pkcs12 -storepass changeit'
	welcomed "$bare" "$java"
	guest '/opt/jdk/bin/keytool -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -changealias -alias own -destalias mine -cacerts -storepass changeit'
	harness stop
	harness start
	welcomed "$bare" "$java" "$wget"
fi

# Nothing of the CA is in a commit, or left once the secret is gone.
guest 'cat /run/harness/files/secrets-ca.crt' >"$WORK/ca.pem"
harness commit -m after
mkdir "$WORK/exported"
harness export --format tar HEAD | tar -xC "$WORK/exported" --wildcards '*etc/*' '*/ca-certificates/*' '*/cacerts'
exits 1 grep -rlaF -e "$(sed -n 2p "$WORK/ca.pem")" -e 'harness CA' -e harness-secrets "$WORK/exported"
is "$(find "$WORK/exported" -name '*harness-secrets*' -o -lname '*harness-secrets*')" ''
harness secret -d TOKEN
exits 1 grep -q "$(sed -n 2p "$WORK/ca.pem")" fs/etc/ssl/certs/ca-certificates.crt
is "$(changed)" ''
if [ -n "$BACKEND" ]; then
	is "$(guest "$java; $wget" | xargs)" 'stranger stranger'
fi
exits 1 grep -a 'certificate' console
stop_daemon
