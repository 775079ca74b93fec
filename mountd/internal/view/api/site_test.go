package api

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"harness/cas"
	"harness/mountd/image"
	"harness/mountd/internal/capability"
	"harness/mountd/internal/core/backend"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/core/vmfiles"
	"harness/mountd/internal/feature"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/rig"
	"harness/vmm"
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withMachines lets a host run real sandboxes.
func withMachines(t *testing.T, config *sandbox.Config) {
	dir, err := image.DefaultDir()
	must(t, err)
	cache := image.Cache{Dir: dir, Init: rig.Binary(t, "harness-guest")}
	files, err := vmfiles.Open(filepath.Join(config.Dir, "vm"), config.Store, config.Log)
	must(t, err)
	t.Cleanup(func() { must(t, files.Close()) })
	config.Files, config.Images = files, capability.Images{Cache: cache, Offered: capability.Basic()}
	config.Backends = backend.New(backend.Options{Home: config.Dir, Cache: cache})
}

// A site is a server, and the way to reach it with a token.
type site struct {
	*Server
	url    string
	client *http.Client
}

func newSite(t *testing.T, limits Limits, equip ...func(*testing.T, *sandbox.Config)) site {
	dir := t.TempDir()
	store, err := cas.Open(filepath.Join(dir, "store"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	config := sandbox.Config{Version: "test", Dir: dir, Store: store, Images: capability.Images{},
		Backends: backend.New(backend.Options{Home: dir}), Log: slog.New(slog.DiscardHandler)}
	for _, add := range equip {
		add(t, &config)
	}
	host, err := sandbox.Open(config)
	must(t, err)
	features, err := feature.Open(host, feature.Config{Net: egress.Policy{Mode: egress.None}})
	must(t, err)
	t.Cleanup(func() { must(t, features.Close()) })
	must(t, host.Start(features.Extensions()...))
	t.Cleanup(func() {
		for _, s := range host.List() {
			_ = s.Remove(context.Background()) // quicker than the pause that Close would make
		}
		must(t, host.Close())
	})
	server := newServer(t, host, features, limits)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go server.ServeNetwork(listener)
	return site{server, "http://" + listener.Addr().String(), &http.Client{}}
}

func newServer(t *testing.T, host *sandbox.Host, features *feature.Set, limits Limits) *Server {
	tokens, err := token.Open(filepath.Join(host.Dir, "tokens.json"))
	must(t, err)
	operations := ops.New(ops.Config{Host: host, Features: features, Tokens: tokens, Limits: ops.Limits{GuestForks: 2, GuestCommits: 3}})
	server := New(Config{Ops: operations, Host: host, Agents: features.Agents, Tokens: tokens, Metrics: NewMetrics(), Limits: limits,
		Shutdown: func() { t.Error("the daemon was shut down") }})
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

// A visitor is one caller's client.
type visitor struct {
	t      *testing.T
	client *http.Client
	url    string
	header http.Header
}

func (s site) bearer(t *testing.T, secret string) visitor {
	return visitor{t, s.client, s.url, http.Header{"Authorization": {"Bearer " + secret}}}
}

func (s site) holder(t *testing.T, rights token.Rights) visitor {
	_, secret, err := s.Tokens.Create("", rights)
	must(t, err)
	return s.bearer(t, secret)
}

func (s site) sandbox(t *testing.T, name string) *sandbox.Sandbox {
	found, err := s.Host.Get(name)
	must(t, err)
	return found
}

func (s site) guest(t *testing.T, name string) visitor {
	guest := s.sandbox(t, name)
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go s.ServeGuest(far, guest)
		return near, nil
	}
	return visitor{t, &http.Client{Transport: &http.Transport{DialContext: dial}}, "http://harness", http.Header{}}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// call sends "METHOD /path BODY".
func (v visitor) call(line string) answer {
	v.t.Helper()
	got, err := v.try(context.Background(), line)
	must(v.t, err)
	return got
}

func (v visitor) try(ctx context.Context, line string) (answer, error) {
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, err := http.NewRequestWithContext(ctx, method, v.url+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header = v.header
	response, err := v.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}, err
}

// gets checks the status of a call, and that its body has every part.
func (v visitor) gets(status int, line string, parts ...string) answer {
	v.t.Helper()
	return v.call(line).is(v.t, line, status, parts...)
}

func (a answer) is(t *testing.T, what string, status int, parts ...string) answer {
	t.Helper()
	ok := a.status == status
	for _, part := range parts {
		ok = ok && strings.Contains(a.body, part)
	}
	if !ok {
		t.Errorf("%.200s: got %d %s; want %d with %q", what, a.status, a.body, status, parts)
	}
	return a
}
