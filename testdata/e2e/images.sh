# Images from a real registry, from a folder, and from a commit.
mkdir -p root/bin root/etc
echo builder >root/etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 builder\n' >root/etc/hosts
cp "$(command -v busybox)" root/bin/
for applet in sh env cat stat hostname nslookup; do ln -s busybox "root/bin/$applet"; done
echo old >root/gone
mkdir top
touch top/.wh.gone
echo mine >top/owned
tar -C root --owner 0 --group 0 -cf 1.tar .
tar -C top --owner 7 --group 8 --mode 640 -cf 2.tar .wh.gone owned
digest() { echo "sha256:$(sha256sum <"$1" | cut -c-64)"; }
blob() { echo "{\"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"$(digest "$1")\", \"size\": $(stat -c %s "$1")}"; }
echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"config\": {\"Env\": [\"FROM=image\"], \"WorkingDir\": \"/srv/app\"},
	\"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"$(digest 1.tar)\", \"$(digest 2.tar)\"]}}" >config.json
echo "{\"schemaVersion\": 2, \"config\": $(blob config.json config.v1+json), \"layers\": [$(blob 1.tar layer.v1.tar), $(blob 2.tar layer.v1.tar)]}" >manifest.json

printf 'version: 0.1\nstorage: {filesystem: {rootdirectory: "%s"}}\nhttp: {addr: "127.0.0.1:0"}\n' "$WORK/registry" >registry.yml
docker-registry serve registry.yml >registry.log 2>&1 &
eventually grep -q 'listening on' registry.log
registry=$(grep -o 'listening on [0-9.:]*' registry.log | cut -d' ' -f3)
send() { curl -fsS --noproxy '*' -o /dev/null "$@"; }
for file in config.json 1.tar 2.tar; do
	send -T "$file" "$(send -X POST -w '%header{location}' "http://$registry/v2/app/blobs/uploads/")&digest=$(digest "$file")"
done
send -T manifest.json -H 'Content-Type: application/vnd.oci.image.manifest.v1+json' "http://$registry/v2/app/manifests/1"

small=(--memory 256M --net none)
harness create "$BOX" --image "$registry/app:1" --disk 1G "${small[@]}" >/dev/null
has "$(harness images -q)" "$registry/app:1"
has "$(cat "$H/.images")" "$registry/app:1"
harness images rm "$registry/app:1"
not grep -q "$registry" "$H/.images"
cd "$H/$BOX"
is "$(guest 'test ! -e /gone && echo $FROM $PWD $(stat -c %u:%g:%a /owned); echo kept >note')" 'image /srv/app 7:8:640'
# What the image says of the machine that it was made on is not taken for the guest's name.
is "$(guest 'echo $(cat /etc/hostname) $(hostname -f) $(hostname -i)')" "$BOX $BOX 127.0.1.2"
has "$(guest 'nslookup 127.0.1.2')" "name = $BOX"

echo commit >ctl
echo create "$BOX-copy" "image=$BOX@main" memory=192M >"$H/ctl"
cd "$H/$BOX-copy"
echo rm "$BOX" >"$H/ctl"
is "$(guest 'echo $FROM $(cat note)') $(wc -l <log) $(key memory)" "image kept 1 $((192 << 20))"
refused "$H/ctl" "create $BOX image=$BOX-copy@nowhere" 'No such file' nowhere

cd "$WORK"
harness create "$BOX" --image ./root --disk 1G "${small[@]}" >/dev/null
echo rmi "$WORK/root" >"$H/ctl"
is "$(harness exec "$BOX" -- cat /gone)" old
