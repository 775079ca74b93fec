# The Python package's tests, with the examples of its page. PYTEST_ADDOPTS='-k merge' runs some.
PYTHON=$(sh "$E2E/../../.ci/packages" python)/bin/python
. "$E2E/../clients/python/install.bash"
mkdir "$HARNESS_HOME/harnesses"
cp "$E2E/scripted-agent.toml" "$HARNESS_HOME/harnesses/scripted.toml"
printf '%s\n' "net = 'none'" 'no_spare = true' 'limits.rate = 10' >>"$HARNESS_HOME/config.toml"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=harness -addext subjectAltName=IP:127.0.0.1 \
	-keyout key.pem -out cert.pem 2>/dev/null
export HARNESS_CA_FILE=$WORK/cert.pem
start_daemon --listen 127.0.0.1:0 --tls-cert "$WORK/cert.pem" --tls-key "$WORK/key.pem"
HARNESS_TEST_URL=$(sed -n 's/.* url=//p' "$HARNESS_HOME/daemon.log") pytest "$PACKAGE/tests"
is "$(harness ls -q)" ''
stop_daemon
