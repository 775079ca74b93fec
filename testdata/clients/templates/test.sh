# E2B's SDKs, the newest and 2.31, build templates, which are images.
# packages: e2b e2b-2.31
echo 'backend = "gvisor"' >>"$HARNESS_HOME/config.toml"
start_e2b

mkdir -p files/deep
echo one >files/one.txt
echo two >'files/deep/t w o.txt'
ln -s one.txt files/link.txt
cp "$HERE/build.mjs" .
for version in e2b e2b-2.31; do
	"$PACKAGES/$version/bin/python" "$HERE/build.py" "python-$version"
	ln -sfn "$PACKAGES/$version/node_modules" .
	node build.mjs "node-$version"
done

harness images tag python-e2b:v1 app
harness create box --image app
is "$(harness exec box -- sh -c 'id -un; pwd; echo "${SECRET-unset}"; cat /tmp/started; stat -c "%U %a" /opt/one')" \
	"ann
/srv/app
unset
ann /srv/app it's \"\`x\`
root 600"
is "$(harness exec box --user user -- sh -c 'cat ~/got/link.txt')" one
harness create other --image node-e2b-2.31
is "$(harness exec other -- cat 'copy/deep/t w o.txt')" two
