package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"syscall"

	"github.com/coder/websocket"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/internal/view/sshd"
	"harness/mountd/wire"
)

// portRoutes are the ways into the guest of the sandbox at a path.
func portRoutes(prefix string) []route {
	all := []route{
		{"GET " + prefix + "/ports", administering, "List the forwarded ports", gives(listPorts)},
		{"POST " + prefix + "/ports", administering, "Forward a port of the host's loopback", takes(http.StatusCreated, forwardPort)},
		{"DELETE " + prefix + "/ports/{port}", administering, "Stop forwarding a host's port", gives(unforwardPort)},
		{"GET " + prefix + "/ssh", managing, "List the SSH keys", gives(listKeys)},
		{"POST " + prefix + "/ssh", managing, "Register an SSH key", takes(http.StatusOK, registerKey)},
		{"DELETE " + prefix + "/ssh", managing, "Revoke an SSH key", takes(http.StatusOK, revokeKey)},
	}
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
		proxy := streams(anyBytes, proxyToPort)
		if proxy.anyQuery = true; method != "GET" {
			proxy.upload = anyBytes
		}
		all = append(all, route{method + " " + prefix + "/port/{port}/{path...}", managing, "Pass a request on to a guest's port", proxy})
	}
	return all
}

func describePort(f sandbox.Forward) wire.Port {
	return wire.Port{Host: int(f.Host), Guest: int(f.Guest)}
}

func listPorts(q *request) ([]wire.Port, error) {
	return describeAll(q.sandbox.Info().Settings.Forwards, describePort), nil
}

func forwardPort(q *request, body wire.Port) (wire.Port, error) {
	host, hostErr := ctl.ParsePort(strconv.Itoa(body.Host), 0)
	guest, guestErr := ctl.ParsePort(strconv.Itoa(body.Guest), 1)
	if err := cmp.Or(blame("host_port", hostErr), blame("guest_port", guestErr)); err != nil {
		return wire.Port{}, err
	}
	made, err := q.World.Forward(q.context(), q.sandbox, sandbox.Forward{Host: host, Guest: guest})
	return describePort(made), err
}

func unforwardPort(q *request) (wire.Done, error) {
	port, err := ctl.ParsePort(q.r.PathValue("port"), 1)
	if err != nil {
		return wire.Done{}, err
	}
	return wire.Done{OK: true}, q.World.Unforward(q.context(), q.sandbox, port)
}

// proxyToPort keeps the caller's token from the guest.
func proxyToPort(q *request) error {
	port, err := ctl.ParsePort(q.r.PathValue("port"), 1)
	if err = cmp.Or(err, q.sandbox.CheckRunnable()); err != nil {
		return err
	}
	prefix, escaped, _ := strings.Cut(q.r.URL.EscapedPath(), "/port/"+q.r.PathValue("port")+"/")
	proxy := httputil.ReverseProxy{FlushInterval: -1, ErrorLog: slog.NewLogLogger(q.Host.Log.Handler(), slog.LevelDebug),
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return q.sandbox.Dial(ctx, port) }},
		Rewrite: func(r *httputil.ProxyRequest) {
			to := r.Out.URL
			to.Scheme, to.Host, to.Path, to.RawPath = "http", fmt.Sprint("localhost:", port), "/"+q.r.PathValue("path"), "/"+escaped
			r.Out.Host = to.Host
			r.Out.Header.Del("Authorization")
			r.Out.Header.Set("X-Forwarded-Prefix", fmt.Sprint(prefix, "/port/", port))
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) {
			err = statusError{http.StatusBadGateway, fs.Errorf(fs.Errno(failure), "port %d of %s did not answer: %w", port, q.sandbox.Name(), failure)}
		}}
	proxy.ServeHTTP(q.w, q.r)
	return err
}

func describeKey(key sshd.Key) wire.SSHKey { return wire.SSHKey(key) }

func listKeys(q *request) ([]wire.SSHKey, error) {
	keys, err := q.World.Keys(q.sandbox).List()
	return describeAll(keys, describeKey), err
}

func registerKey(q *request, body wire.SSHLogin) (wire.SSHKey, error) {
	key, err := q.World.Keys(q.sandbox).Add([]byte(body.PublicKey))
	return describeKey(key), blame("public_key", err)
}

// revokeKey takes the key's line or its fingerprint.
func revokeKey(q *request, body wire.SSHLogin) (wire.Done, error) {
	keys, err := q.World.Keys(q.sandbox).List()
	if err != nil {
		return wire.Done{}, err
	}
	for _, word := range strings.Fields(body.PublicKey) {
		for _, key := range keys {
			if word == key.Fingerprint || word == strings.Fields(key.Line)[1] {
				return wire.Done{OK: true}, q.World.Keys(q.sandbox).Remove(key.Fingerprint)
			}
		}
	}
	return wire.Done{}, fs.Errorf(syscall.ENOENT, "that key is not registered; give its line or its fingerprint as public_key")
}

func serveSSH(q *request) error {
	if socket, err := websocket.Accept(q.w, q.r, nil); err == nil {
		_ = q.World.ServeSSH(q.context(), q.sandbox, websocket.NetConn(q.context(), socket, websocket.MessageBinary))
	}
	return nil
}
