package guest_test

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"harness/guest"
)

func digest(data []byte) string { return fmt.Sprintf("%x  -", md5.Sum(data)) }

// fetch is a script that prints what a port of the gateway sends, and sends nothing.
func fetch(host string, port int) string {
	return fmt.Sprintf("nc %s %d -e sh -c 'cat >&3' 3>&1", host, port)
}

func testNetwork(t *testing.T, b *box) {
	b.connect(t)
	g := b.gateway(t)
	b.wake(t, "box")
	g.serveNames(t)
	equal(t, b.sh(t, "hostname -i; ip -o route get "+guest.Gateway+" | awk '{print $3, $5}'; ip route | grep ^default"),
		"127.0.1.1\neth0 "+guest.Address+"\ndefault via "+guest.Gateway+" dev eth0")
	equal(t, g.packets.Load(), 0)

	// Over TCP, one connection asks for a name of the guest's own and for one of the gateway's.
	resolver := b.listen(t, 7053, "nc 127.0.0.53 53")
	equal(t, askOverTCP(t, resolver, "box."), "127.0.1.1")
	equal(t, askOverTCP(t, resolver, "long.test."), guest.Gateway)
	check(t, resolver.Close())

	// A download and an upload go on through a lost connection.
	data, halfway, goOn, uploaded := noise(3<<20), make(chan struct{}), make(chan struct{}), make(chan []byte)
	g.serve(t, 1, func(conn net.Conn) {
		_, _ = conn.Write(data[:2<<20])
		close(halfway)
		<-goOn
		_, _ = conn.Write(data[2<<20:])
	})
	g.serve(t, 2, func(conn net.Conn) { got, _ := io.ReadAll(conn); uploaded <- got })
	job := b.start(t, guest.Command{ID: "transfer", Script: []byte(
		"(" + fetch("short.test", 1) + ") > /run/data; md5sum < /run/data; nc long.test 2 < /run/data; rm /run/data")})
	<-halfway
	b.Suspend()
	close(goOn)
	check(t, b.Continue(within(t), b.vm.Dial))
	equal(t, bytes.Equal(<-uploaded, data), true)
	equal(t, finish(t, job), result{stdout: digest(data) + "\n"})
	b.Release("transfer")

	// A program that only listens learns that its peer is gone, though no gateway tells it.
	g.serve(t, 3, func(conn net.Conn) { _, _ = io.WriteString(conn, "hello"); _, _ = io.Copy(io.Discard, conn) })
	b.sh(t, "(("+fetch(guest.Gateway, 3)+") > /run/heard 2>&1; touch /run/cut) &")
	b.await(t, "grep -q hello /run/heard")
	check(t, b.Freeze(within(t)))
	b.connect(t)
	b.wake(t, "box")
	b.await(t, "[ -e /run/cut ]")
	equal(t, strings.Contains(b.sh(t, "cat /run/heard"), "reset by peer"), true)

	g = b.gateway(t)
	g.serve(t, 1, func(conn net.Conn) { _, _ = io.WriteString(conn, "again") })
	equal(t, b.sh(t, fetch(guest.Gateway, 1)), "again")
	_, err := b.Packets().Write(make([]byte, guest.MTU+1))
	failsWith(t, err, syscall.EMSGSIZE)
}

func askOverTCP(t *testing.T, conn net.Conn, name string) (address string) {
	message := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
	query, err := message.Pack()
	check(t, err)
	_, err = conn.Write(append([]byte{0, byte(len(query))}, query...))
	check(t, err)
	var size [2]byte
	_, err = io.ReadFull(conn, size[:])
	check(t, err)
	reply := make([]byte, size[1])
	_, err = io.ReadFull(conn, reply)
	check(t, errors.Join(err, message.Unpack(reply)))
	equal(t, len(message.Answers), 1)
	return net.IP(message.Answers[0].Body.(*dnsmessage.AResource).A[:]).String()
}

func (b *box) listen(t testing.TB, port uint16, program string) net.Conn {
	t.Helper()
	b.sh(t, fmt.Sprintf("nc -l -p %d -e %s &", port, program))
	b.await(t, fmt.Sprintf("netstat -ltn | grep -q :%d", port))
	conn, err := b.Dial(within(t), port)
	check(t, err)
	return conn
}

func testDial(t *testing.T, b *box) {
	_, err := b.Dial(within(t), 7000)
	failsWith(t, err, syscall.ECONNREFUSED)

	// The answer comes only after the half-close, and a deadline loses none of it.
	conn, data := b.listen(t, 7001, "md5sum"), noise(2<<20)
	_, err = conn.Write(data)
	check(t, err)
	check(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	_, err = conn.Read(make([]byte, 1))
	equal(t, errors.Is(err, os.ErrDeadlineExceeded), true)
	check(t, conn.SetReadDeadline(time.Time{}))
	check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	got, err := io.ReadAll(conn)
	check(t, errors.Join(err, conn.Close()))
	equal(t, string(got), digest(data)+"\n")

	// What was written before Close arrives.
	conn = b.listen(t, 7002, "sh -c 'md5sum > /run/sum'")
	_, err = conn.Write(data)
	check(t, errors.Join(err, conn.Close()))
	b.await(t, "[ -s /run/sum ]")
	equal(t, b.sh(t, "cat /run/sum"), digest(data))

	// Close stops a program that would send for ever.
	conn = b.listen(t, 7003, "yes")
	_, err = io.CopyN(io.Discard, conn, 1000)
	check(t, errors.Join(err, conn.Close()))
	b.await(t, "! netstat -tn | grep -q ':7003 .*\\(ESTABLISHED\\|CLOSE_WAIT\\)'")

	conn = b.listen(t, 7004, "cat")
	b.connect(t)
	b.wake(t, "box")
	_, err = conn.Read(make([]byte, 1))
	failsWith(t, err, syscall.ECONNRESET)
	b.await(t, "! netstat -tn | grep -q :7004")
}
