package mountd

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/login"
	"harness/mountd/internal/view/api"
	"harness/mountd/internal/view/e2b"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// networkSettings say how the APIs are served over TCP.
type networkSettings struct {
	address    string      // empty if ours is not
	e2bAddress string      // empty if E2B's is not
	tls        *tls.Config // nil for plain HTTP
	operators  []login.Address
}

func (d *daemon) networkSettings() (settings networkSettings, err error) {
	config := d.Home.Config
	for _, text := range config.Operators {
		address, err := login.ParseAddress(text)
		if err != nil {
			return settings, fmt.Errorf("operators, in config.toml: %w", err)
		}
		settings.operators = append(settings.operators, address)
	}
	if settings.address, err = tcpAddress(cmp.Or(d.Listen, config.Listen)); err != nil {
		return settings, err
	}
	if settings.e2bAddress, err = tcpAddress(cmp.Or(d.ListenE2B, config.ListenE2B)); err != nil {
		return settings, err
	}
	if settings.address == "" && settings.e2bAddress == "" {
		return settings, nil
	}
	settings.tls, err = loadTLS(cmp.Or(d.TLSCert, d.Home.path(config.TLSCert)), cmp.Or(d.TLSKey, d.Home.path(config.TLSKey)))
	return settings, err
}

// tcpAddress is empty if listen is.
func tcpAddress(listen string) (string, error) {
	if listen == "" {
		return "", nil
	}
	network, address := parseAddress(listen)
	if network != "tcp" {
		return "", fs.Errorf(syscall.EINVAL, "cannot listen on %q; give HOST:PORT, or a port alone for loopback", listen)
	}
	return address, nil
}

// path finds a file that the config names.
func (h Home) path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(h.Dir, name)
}

func loadTLS(cert, key string) (*tls.Config, error) {
	if cert == "" && key == "" {
		return nil, nil
	}
	if cert == "" || key == "" {
		return nil, fs.Errorf(syscall.EINVAL, "TLS needs a certificate and a key; give both tls_cert and tls_key")
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("loading the TLS certificate %s and its key %s: %w", cert, key, err)
	}
	// HTTP/2 is not offered, as WebSockets need HTTP/1.1.
	return &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}}, nil
}

// listenAPI takes the addresses now, and answers on them once start is called.
func (d *daemon) listenAPI(server *api.Server, settings networkSettings) (start func(), err error) {
	local, err := d.listenUnix(wire.SocketPath(d.Home.Dir))
	if err != nil {
		return nil, err
	}
	d.closeLater(local)
	if settings.address == "" {
		return func() { go server.ServeLocal(local) }, nil
	}
	remote, err := d.listenTCP("the API", settings.address, settings.tls)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return func() {
		go server.ServeLocal(local)
		go server.ServeNetwork(remote)
	}, nil
}

// listenE2B is listenAPI for E2B's API, which has the same tokens and limits.
func (d *daemon) listenE2B(ours *api.Server, settings networkSettings) (start func(), err error) {
	if settings.e2bAddress == "" {
		return func() {}, nil
	}
	listener, err := d.listenTCP("E2B's API", settings.e2bAddress, settings.tls)
	if err != nil {
		return nil, fmt.Errorf("--listen-e2b: %w", err)
	}
	server := e2b.New(e2b.Config{Tokens: ours.Tokens, Rates: ours.Rates, Net: cmp.Or(d.Home.Config.Net, "public"),
		Config: call.Config{Ops: ours.Ops, Host: ours.Host, Body: ours.Limits.Body, Upload: ours.Limits.Upload}})
	d.onClose(server.Close)
	return func() { go server.Serve(listener) }, nil
}

func (d *daemon) listenTCP(what, address string, secure *tls.Config) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	d.closeLater(listener)
	scheme := "http"
	if secure != nil {
		scheme, listener = "https", tls.NewListener(listener, secure)
	} else if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		d.Log.Warn("tokens will cross the network in the clear; set tls_cert and tls_key")
	}
	d.Log.Info("serving "+what, "url", scheme+"://"+listener.Addr().String())
	return listener, nil
}

// closeLater closes a listener that its server may have closed by then.
func (d *daemon) closeLater(listener net.Listener) {
	d.onClose(func() error {
		_ = listener.Close()
		return nil
	})
}
