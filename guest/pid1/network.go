package pid1

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
	"harness/guest/netdev"
)

// upstreamDir is where container engines look for the name server behind 127.0.0.53.
const upstreamDir = "/run/systemd/resolve"

// startNetwork brings loopback up and makes names resolve.
func startNetwork() error {
	var ipv6Err error
	if !underGVisor() { // which comes with its devices, and forgets at a restore what was done to them
		if err := netdev.RaiseLoopback(); err != nil {
			return failed("bring up loopback", err)
		}
		ipv6Err = netdev.AddLoopbackIPv6()
	}
	hosts, _ := os.ReadFile("/etc/hosts") // one that can't be read names no address
	return errors.Join(
		failed("give loopback its IPv6 addresses", ipv6Err),
		resolver{own: unnamedAddress(string(hosts))}.start(),
		os.MkdirAll(upstreamDir, 0o755),
		os.WriteFile(upstreamDir+"/resolv.conf", []byte("nameserver "+protocol.Gateway+"\n"), 0o644),
		amend("/etc/hosts", withLocalhost),
		amend("/etc/resolv.conf", withResolver),
	)
}

// unnamedAddress returns 127.0.1.1, or the next address to which a hosts file gives
// no name. An image may still have there the name of the machine that it was made on.
func unnamedAddress(hosts string) netip.Addr {
	address := netip.AddrFrom4([4]byte{127, 0, 1, 1})
	for len(valuesOf(hosts, address.String())) > 0 {
		address = address.Next()
	}
	return address
}

func withLocalhost(hosts string) string {
	if !slices.Contains(valuesOf(hosts, "127.0.0.1"), "localhost") {
		hosts = "127.0.0.1\tlocalhost\n" + hosts
	}
	if !slices.Contains(valuesOf(hosts, "::1"), "localhost") {
		hosts = strings.TrimSuffix(hosts, "\n") + "\n::1\tlocalhost\n"
	}
	return hosts
}

func withResolver(conf string) string {
	if slices.Contains(valuesOf(conf, "nameserver"), resolverAddress) {
		return conf
	}
	return "nameserver " + resolverAddress + "\n" + conf
}

// valuesOf returns the words that follow key on the lines that start with it.
func valuesOf(text, key string) (values []string) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 && words[0] == key {
			values = append(values, words[1:]...)
		}
	}
	return values
}

// amend writes a file only if complete changes its text.
func amend(path string, complete func(string) string) error {
	text, err := os.ReadFile(path)
	whole := complete(string(text))
	if whole == string(text) {
		return nil
	}
	if errors.Is(err, unix.ENOENT) {
		_ = os.Remove(path) // it may be a link to what the image's own init would have made
	}
	return os.WriteFile(path, []byte(whole), 0o644)
}
