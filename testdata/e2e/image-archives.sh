# Images from an OCI archive, a docker save archive and a root filesystem's tarball.
. "$E2E/outside.bash"
mkdir -p root/bin top oci/blobs/sha256
cp "$(command -v busybox)" root/bin/
for applet in sh cat; do ln -s busybox "root/bin/$applet"; done
echo old >root/gone
touch top/.wh.gone
tar -C root --owner 0 --group 0 -cf 1.tar .
tar -C top --owner 0 --group 0 -cf 2.tar .wh.gone
sum() { sha256sum <"$1" | cut -c-64; }
blob() {
	cp "$1" "oci/blobs/sha256/$(sum "$1")"
	echo "{\"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"sha256:$(sum "$1")\", \"size\": $(stat -c %s "$1")}"
}
configure() {
	echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"config\": {\"Env\": [\"FROM=$1\"]},
		\"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"sha256:$(sum 1.tar)\", \"sha256:$(sum 2.tar)\"]}}" >config.json
}

configure oci
echo "{\"schemaVersion\": 2, \"config\": $(blob config.json config.v1+json), \"layers\": [$(blob 1.tar layer.v1.tar), $(blob 2.tar layer.v1.tar)]}" >image.json
echo "{\"schemaVersion\": 2, \"manifests\": [$(blob image.json manifest.v1+json)]}" >oci/index.json
echo '{"imageLayoutVersion": "1.0.0"}' >oci/oci-layout
tar -C oci -cf oci.tar .

configure docker
echo '[{"Config": "config.json", "RepoTags": ["app:1"], "Layers": ["1.tar", "2.tar"]}]' >manifest.json
tar -czf 'saved app.tgz' manifest.json config.json 1.tar 2.tar

xz -0k 1.tar

# shows IMAGE TEXT, and removes both the sandbox and the image.
shows() {
	is "$(harness exec "$BOX" -- sh -c 'echo $FROM $(cat /gone 2>/dev/null)')" "$2"
	harness rm "$BOX"
	harness images rm "$1"
}
echo create "$BOX" "image=$WORK/oci.tar" memory=192M disk=256M net=none >"$H/ctl"
shows ./oci.tar oci
harness create "$BOX" --image './saved app.tgz' --memory 192M --disk 256M --net none >/dev/null
shows './saved app.tgz' docker
gets 201 POST /sandboxes -d "{\"name\": \"$BOX\", \"image\": \"$WORK/1.tar.xz\", \"memory\": \"192M\", \"disk\": \"256M\", \"net\": \"none\"}"
shows ./1.tar.xz old

tar -C root -P --transform 's,^gone,../escaped,' -cf climbs.tar gone
refused "$H/ctl" "create $BOX image=$WORK/climbs.tar" 'Invalid argument' escaped
head -c 100000 'saved app.tgz' >cut.tgz
refused "$H/ctl" "create $BOX image=$WORK/cut.tgz" 'Invalid argument' cut.tgz
not test -e "$H/$BOX"
