#!/bin/bash
# usage: seaweedfs.sh DIR
# Becomes an S3 server on loopback that keeps everything in DIR, and reports to
# nobody. Started again, it has the same data and ports. Once DIR/env exists it
# holds the variables that lead a client there, and nowhere else.
set -eu
PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/harness-test/seaweedfs/bin
command -v weed >/dev/null || { echo "SeaweedFS is missing; run make test-deps" >&2 && exit 1; }
mkdir -p "$1/data"
cd "$1"
[ -f ports ] || python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]
print(*(s.getsockname()[1] for s in held))' >ports
read -r s3 s3_rpc master master_rpc volume volume_rpc filer filer_rpc <ports
echo '{"identities": [{"name": "test", "actions": ["Admin", "Read", "List", "Write"],
	"credentials": [{"accessKey": "test", "secretKey": "test-secret"}]}]}' >s3.json
cat >env.new <<END
AWS_ENDPOINT_URL=http://127.0.0.1:$s3
AWS_ENDPOINT_URL_S3=http://127.0.0.1:$s3
AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false
AWS_ACCESS_KEY_ID=test
AWS_SECRET_ACCESS_KEY=test-secret
AWS_SESSION_TOKEN=
AWS_REGION=us-east-1
AWS_PROFILE=
AWS_CONFIG_FILE=/dev/null
AWS_SHARED_CREDENTIALS_FILE=/dev/null
AWS_EC2_METADATA_DISABLED=true
END
mv env.new env
exec env -i PATH="$PATH" HOME="$PWD" weed -logtostderr server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
	-master.port="$master" -master.port.grpc="$master_rpc" -master.peers=none -master.volumeSizeLimitMB=1024 \
	-volume.port="$volume" -volume.port.grpc="$volume_rpc" -volume.max=64 -volume.minFreeSpace=64MiB \
	-filer.port="$filer" -filer.port.grpc="$filer_rpc" -filer.localSocket=filer.sock \
	-s3 -s3.port="$s3" -s3.port.grpc="$s3_rpc" -s3.port.iceberg=0 -s3.localSocket=s3.sock -s3.config=s3.json >>log 2>&1
