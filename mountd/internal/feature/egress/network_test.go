package egress_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	dns "golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
)

func TestTCPCarriesEveryByteAndEachEnd(t *testing.T) {
	w := newWorld()
	w.name("example.test", "203.0.113.1")
	w.serve(t, "203.0.113.1:7", echo)
	g := w.guest(t, "public")
	sent := make([]byte, 16<<20)
	must(rand.Read(sent))
	conn := g.connect("tcp", "example.test:7").(*gonet.TCPConn)
	go func() {
		must(conn.Write(sent))
		check(conn.CloseWrite())
	}()
	if !bytes.Equal(must(io.ReadAll(conn)), sent) {
		t.Error("the echo differs")
	}
	eventually(t, "the connection is released", func() bool { return g.network.Connections() == 0 })
	g.wantRefused("example.test:8")
	g.wantLog("allowed dns example.test", "allowed tcp example.test:7 (203.0.113.1)", "failed tcp example.test:8 (203.0.113.1): connection refused")
}

func TestAResetIsNotTakenForAnEnd(t *testing.T) {
	w := newWorld()
	w.serve(t, "203.0.113.1:7", func(conn *net.TCPConn) {
		must(conn.Read(make([]byte, 1)))
		check(conn.SetLinger(0))
	})
	conn := w.guest(t, "public").connect("tcp", "203.0.113.1:7")
	must(conn.Write([]byte("x")))
	if _, err := io.ReadAll(conn); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Errorf("reading ended with %v", err)
	}
}

func TestUDP(t *testing.T) {
	w := newWorld()
	w.name("example.test", "203.0.113.1")
	w.serveUDPEcho(t, "203.0.113.1:7")
	g := w.guest(t, "example.test:7")
	conn := g.connect("udp", "example.test:7")
	g.wantEcho(conn)
	g.wantEcho(conn)
	for _, address := range []string{"example.test:8", "203.0.113.1:7", "203.0.113.53:53"} {
		must(g.connect("udp", address).Write([]byte("x")))
		g.wantUnreachable()
	}
	g.network.SetPolicy(policy("none"))
	g.wantUnreachable()
	if dialled, _ := w.seen(); len(dialled) != 1 {
		t.Errorf("dialled %v", dialled)
	}
	g.wantLog("denied udp 203.0.113.53:53", "cut udp example.test:7")
}

func TestDNSCannotGetRoundThePolicy(t *testing.T) {
	for _, rules := range []string{"public", "*.test", "*"} {
		w := newWorld()
		g := w.guest(t, rules)
		for i, address := range []string{"127.0.0.1", "0.0.0.0", "10.0.2.2", "192.168.0.1", "169.254.169.254", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", ownAddress} {
			name := fmt.Sprint("name", i, ".test")
			w.name(name, address)
			g.wantRefused(name + ":80")
			g.wantLog("denied tcp " + name)
		}
		g.wantRefused("192.168.0.1:80")
		g.wantRefused("10.0.2.2:80")
		w.name("mixed.test", "10.0.0.1", "203.0.113.1")
		w.serve(t, "203.0.113.1:7", echo)
		g.wantEcho(g.connect("tcp", "mixed.test:7"))
		if dialled, _ := w.seen(); !slices.Equal(dialled, []string{"203.0.113.1:7"}) {
			t.Errorf("under %s, dialled %v", rules, dialled)
		}
	}
}

func TestDNSIsNoWayOut(t *testing.T) {
	for _, rules := range []string{"none", "example.test", "10.0.0.0/8", "public,!*.evil.test"} {
		w := newWorld()
		g := w.guest(t, rules)
		for _, kind := range []dns.Type{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeMX, dns.TypeNS} {
			if answer := g.ask("stolen.evil.test", kind); answer.RCode != dns.RCodeRefused {
				t.Errorf("under %s, %v gave %v", rules, kind, answer.RCode)
			}
		}
		if _, asked := w.seen(); len(asked) > 0 {
			t.Errorf("under %s, the host looked up %v", rules, asked)
		}
		g.wantLog("denied dns stolen.evil.test x5")
	}
}

func TestDNSAnswers(t *testing.T) {
	w := newWorld()
	w.name("example.test", "203.0.113.1")
	g := w.guest(t, "public")
	if code := g.ask("missing.test", dns.TypeA).RCode; code != dns.RCodeNameError {
		t.Errorf("a missing name gave %v", code)
	}
	if answer := g.ask("example.test", dns.TypeAAAA); answer.RCode != dns.RCodeSuccess || len(answer.Answers) > 0 {
		t.Errorf("AAAA gave %v", answer)
	}
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return g.dial(ctx, network, "10.0.2.2:53")
	}}
	// This one is too long for UDP.
	if texts := must(resolver.LookupTXT(t.Context(), "Example.test.")); len(texts) != 1 || len(texts[0]) != 700 {
		t.Errorf("TXT gave %q", texts)
	}
	if exchanges := must(resolver.LookupMX(t.Context(), "example.test.")); exchanges[0].Host != "mail.example.test." {
		t.Errorf("MX gave %v", exchanges[0])
	}
	if _, services, err := resolver.LookupSRV(t.Context(), "db", "tcp", "example.test."); err != nil || services[0].Port != 27017 {
		t.Errorf("SRV gave %v, %v", services, err)
	}
}

func TestTheHostsLoopback(t *testing.T) {
	w := newWorld()
	w.serve(t, "127.0.0.1:8080", echo)
	w.serve(t, "127.0.0.1:8081", echo)
	g := w.guest(t, "public,*,0.0.0.0/0,host.internal:8080")
	g.wantEcho(g.connect("tcp", "host.internal:8080"))
	g.wantEcho(g.connect("tcp", "10.0.2.2:8080"))
	g.wantRefused("host.internal:8081")
	g.wantLog("denied tcp host.internal:8081")
}

func TestANewPolicyCutsWhatItForbids(t *testing.T) {
	w := newWorld()
	w.name("a.test", "203.0.113.1")
	w.name("b.test", "203.0.113.1")
	w.serve(t, "203.0.113.1:7", echo)
	g := w.guest(t, "public")
	a, b := g.connect("tcp", "a.test:7"), g.connect("tcp", "b.test:7")
	g.wantEcho(a)
	remembered := a.RemoteAddr().String()
	g.network.SetPolicy(policy("b.test"))
	if _, err := io.ReadAll(a); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Errorf("the forbidden connection ended with %v", err)
	}
	g.wantEcho(b)
	g.wantRefused(remembered)
	g.wantLog("cut tcp a.test:7")
}

func TestAddressesOutliveTheDaemon(t *testing.T) {
	w := newWorld()
	w.name("example.test", "203.0.113.1")
	w.serve(t, "203.0.113.1:7", echo)
	config := w.config()
	config.NamesFile = t.TempDir() + "/names"
	gateway := open(t, config)
	answer := newGuest(t, gateway.Network(policy("public"), nil)).ask("example.test", dns.TypeA)
	remembered := netip.AddrFrom4(answer.Answers[0].Body.(*dns.AResource).A).String() + ":7"

	fork := newGuest(t, gateway.Network(policy("example.test"), nil))
	fork.wantEcho(fork.connect("tcp", remembered))
	check(gateway.Close())
	restarted := newGuest(t, open(t, config).Network(policy("example.test"), nil))
	restarted.wantEcho(restarted.connect("tcp", remembered))

	// A remembered address does not let a guest look up what it may not.
	_, before := w.seen()
	newGuest(t, open(t, config).Network(policy("203.0.113.0/24"), nil)).wantRefused(remembered)
	if _, after := w.seen(); len(after) != len(before) {
		t.Errorf("the host looked up %v", after[len(before):])
	}

	stranger := w.guest(t, "public")
	stranger.wantRefused(remembered)
	stranger.wantLog("look it up again")
}

func BenchmarkDownload(b *testing.B) {
	w, block := newWorld(), make([]byte, 1<<20)
	w.serve(b, "203.0.113.1:19", func(conn *net.TCPConn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(block)
		}
	})
	conn, space := w.guest(b, "public").connect("tcp", "203.0.113.1:19"), make([]byte, len(block))
	b.SetBytes(int64(len(block)))
	for b.Loop() {
		must(io.ReadFull(conn, space))
	}
}
