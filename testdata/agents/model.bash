# Starts a daemon whose guests reach only the scripted model, at $MODEL, which wants $KEY.
AGENTS=$E2E/../agents
KEY=sk-$(openssl rand -hex 20)
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=host.internal \
	-addext subjectAltName=DNS:host.internal -keyout key.pem -out cert.pem 2>/dev/null
python3 "$AGENTS/model.py" "$WORK/model" cert.pem key.pem "$KEY" &
eventually test -s model
MODEL=https://host.internal:$(cat model)
echo "net = '${MODEL#https://}'" >>"$HARNESS_HOME/config.toml"
# The system's roots stay, for npm and micromamba.
cat cert.pem "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" >roots.pem
SSL_CERT_FILE=$WORK/roots.pem start_daemon

# about HARNESS FIELD
about() { harness harnesses --json | jq -r ".[] | select(.id == \"$1\").$2"; }

# aim HARNESS exports what leads it to the model.
aim() {
	local url
	url=$(about "$1" url)
	export "$(about "$1" secret)=$KEY" "$(about "$1" url_variable)=$MODEL$(grep -o '/v1$' <<<"$url" || true)"
}
