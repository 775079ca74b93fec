# curl, git, apt, pip and npm install from servers on loopback: directly, in a
# fork through the host's proxy, and after a checkout over TLS with a secret.
. "$E2E/outside.bash"
value=$(openssl rand -hex 20)
certify private-.test
serve plain
serve guarded cert.pem key.pem "$value"
serve_proxy "80=$plain" "443=$guarded"
SSL_CERT_FILE=$WORK/cert.pem start_proxied_daemon

# publish NAME URL makes a package of each kind, which says NAME.
publish() (
	mkdir -p "$WORK/$1" && cd "$WORK/$1"
	echo "$1" >page

	git init -q seed
	commit_file seed "$1"
	git clone -q --bare seed "$WORK/git/$1.git"

	mkdir -p deb/DEBIAN deb/opt
	echo "$1" >"deb/opt/$1"
	printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n' "$1" | tee Packages >deb/DEBIAN/control
	dpkg-deb --build --root-owner-group deb "$1.deb" >/dev/null
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n' "$1.deb" "$(stat -c %s "$1.deb")" "$(sha256sum <"$1.deb" | cut -c-64)" >>Packages

	mkdir -p "pip/$1" "$1-1.dist-info"
	echo "print('$1')" >"$1.py"
	printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1\n' "$1" >"$1-1.dist-info/METADATA"
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >"$1-1.dist-info/WHEEL"
	touch "$1-1.dist-info/RECORD"
	python3 -m zipfile -c "pip/$1/$1-1-py3-none-any.whl" "$1.py" "$1-1.dist-info"

	mkdir npm package
	echo "console.log('$1')" >package/index.js
	echo "{\"name\": \"$1\", \"version\": \"1.0.0\"}" >package/package.json
	tar -czf npm/package.tgz package
	jq --arg url "$2/$1/npm/package.tgz" --arg sum "sha512-$(openssl sha512 -binary npm/package.tgz | base64 -w0)" \
		'{name, "dist-tags": {latest: .version}, versions: {(.version): (. + {dist: {tarball: $url, integrity: $sum}})}}' package/package.json >"npm/$1"
)

# installs NAME URL: each client sends $TOKEN, if there is one, in its own way.
installs() {
	publish "$1" "$2"
	is "$(./run sh -es "$1" "$2" <<-'END' | xargs
		name=$1 url=$2 host=${2#*//}
		with_token=${2%%//*}//${TOKEN:+user:$TOKEN@}$host
		mkdir "/srv/$name" && cd "/srv/$name"

		curl -fsS -H "Authorization: Bearer $TOKEN" "$url/$name/page"

		git clone -q "$with_token/git/$name.git" clone
		cat clone/file

		echo "deb [trusted=yes] $url/$name ./" >/etc/apt/sources.list
		[ -z "$TOKEN" ] || echo "machine $host login user password $TOKEN" >/etc/apt/auth.conf
		(apt-get update -qq && apt-get install -qq "$name") >&2 </dev/null
		cat "/opt/$name"

		pip install -q --root-user-action ignore --target site --index-url "$with_token/$name/pip" $(case $url in http:*) echo --trusted-host "$host" ;; esac) "$name" >&2
		PYTHONPATH=site python3 -m "$name"

		npm install --no-audit --no-update-notifier --registry "$url/$name/npm" ${TOKEN:+"--//$host/:_authToken=$TOKEN"} "$name" >&2
		node -e "require('$name')"
	END
	)" "$1 $1 $1 $1 $1"
}

echo create "$BOX" "image='$TOOLS_IMAGE'" "net=host.internal:$plain,*.test" >"$H/ctl"
cd "$H/$BOX"
installs direct "http://host.internal:$plain"
is "$(cat "$WORK/proxy.log")" ''
echo commit installed >ctl

echo fork "$BOX-twin" >ctl
cd "$H/$BOX-twin"
installs proxied http://mirror-.test
for file in proxied.deb proxied-1-py3-none-any.whl package.tgz git-upload-pack; do
	grep -q " http://mirror-.test/.*/$file$" "$WORK/proxy.log"
done

cd "$H/$BOX"
echo rm "$BOX-twin" >"$H/ctl"
echo checkout -f main >ctl
echo "$value" | harness secret -s "$BOX" TOKEN private-.test
installs private https://private-.test
grep -q '^CONNECT private-.test:443$' "$WORK/proxy.log"
has "$(cat netlog)" 'allowed secret private-.test:443'
exits 1 ./run grep -rqs "$value" /etc /root /run /srv /var/log
stop_daemon
