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
	"harness/mountd/wire"
)

// networkSettings say how the API is served over TCP.
type networkSettings struct {
	address   string      // empty if it is not
	tls       *tls.Config // nil for plain HTTP
	operators []login.Address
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
	listen := cmp.Or(d.Listen, config.Listen)
	if listen == "" {
		return settings, nil
	}
	network, address := parseAddress(listen)
	if network != "tcp" {
		return settings, fs.Errorf(syscall.EINVAL, "cannot listen on %q; give HOST:PORT, or a port alone for loopback", listen)
	}
	settings.address = address
	settings.tls, err = loadTLS(cmp.Or(d.TLSCert, d.Home.path(config.TLSCert)), cmp.Or(d.TLSKey, d.Home.path(config.TLSKey)))
	return settings, err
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
	remote, err := net.Listen("tcp", settings.address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	d.closeLater(remote)
	scheme := "http"
	if settings.tls != nil {
		scheme, remote = "https", tls.NewListener(remote, settings.tls)
	} else if !remote.Addr().(*net.TCPAddr).IP.IsLoopback() {
		d.Log.Warn("tokens will cross the network in the clear; set tls_cert and tls_key")
	}
	d.Log.Info("serving the API", "url", scheme+"://"+remote.Addr().String())
	return func() {
		go server.ServeLocal(local)
		go server.ServeNetwork(remote)
	}, nil
}

// closeLater closes a listener that its server may have closed by then.
func (d *daemon) closeLater(listener net.Listener) {
	d.onClose(func() error {
		_ = listener.Close()
		return nil
	})
}
