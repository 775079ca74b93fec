package pid1

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func question(t testing.TB, name string, kind dnsmessage.Type, extras ...dnsmessage.Resource) []byte {
	message := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind}}, Additionals: extras}
	packet, err := message.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packet
}

func TestResolverAnswersOnlyForOwnNames(t *testing.T) {
	for _, c := range []struct {
		host, name string
		kind       dnsmessage.Type
		own        bool
		want       string
	}{
		{"My.box", "my.BOX.", dnsmessage.TypeA, true, "127, 0, 1, 1"},
		{"My.box", "my.box.", dnsmessage.TypeAAAA, true, ""},
		{"box.", "box.", dnsmessage.TypeA, true, "127, 0, 1, 1"},
		{"My.box", "1.1.0.127.IN-ADDR.arpa.", dnsmessage.TypePTR, true, `"My.box."`},
		{"My.box", "15.2.0.10.in-addr.arpa.", dnsmessage.TypePTR, true, `"My.box."`},
		{"a..b", "1.1.0.127.in-addr.arpa.", dnsmessage.TypePTR, true, ""},
		{"box", "localhost.", dnsmessage.TypeAAAA, true, "0, 0, 1}"},
		{"box", "app.localhost.", dnsmessage.TypeA, true, "127, 0, 0, 1"},
		{"box", "notlocalhost.", dnsmessage.TypeA, false, ""},
		{"box", "2.2.0.10.in-addr.arpa.", dnsmessage.TypePTR, false, ""},
		{"", ".", dnsmessage.TypeA, false, ""},
	} {
		var reply dnsmessage.Message
		packet, own, err := ownNames{c.host, unnamedAddress("")}.answer(question(t, c.name, c.kind))
		if err != nil || reply.Unpack(packet) != nil || own != c.own || own != (reply.RCode == dnsmessage.RCodeSuccess) {
			t.Errorf("%+v: got %+v, %v, %v", c, reply, own, err)
		}
		got := ""
		for _, answer := range reply.Answers {
			got += answer.Body.GoString()
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDatagramLimitIsTheClients(t *testing.T) {
	edns := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName("."), Class: 1232}, Body: &dnsmessage.OPTResource{}}
	with, without := datagramLimit(question(t, "a.", dnsmessage.TypeTXT, edns)), datagramLimit(question(t, "a.", dnsmessage.TypeTXT))
	if with != 1232 || without != maxDatagram {
		t.Errorf("got %d with EDNS and %d without", with, without)
	}
}

func FuzzOwnNames(f *testing.F) {
	f.Add("box", question(f, "1.1.0.127.in-addr.arpa.", dnsmessage.TypePTR))
	f.Fuzz(func(t *testing.T, hostname string, query []byte) {
		datagramLimit(query)
		reply, _, err := ownNames{hostname, unnamedAddress("")}.answer(query)
		if err == nil && string(reply[:2]) != string(query[:2]) {
			t.Error("the reply has another ID")
		}
	})
}

func TestAnImagesFilesAreCompleted(t *testing.T) {
	const v4, v6, resolver = "127.0.0.1\tlocalhost\n", "::1\tlocalhost\n", "nameserver 127.0.0.53\n"
	for _, c := range []struct {
		complete   func(string) string
		text, want string
	}{
		{withLocalhost, "", v4 + v6},
		{withLocalhost, "# localhost", v4 + "# localhost\n" + v6},
		{withLocalhost, "127.0.0.1 a localhost\n::1 ip6-localhost", "127.0.0.1 a localhost\n::1 ip6-localhost\n" + v6},
		{withResolver, "", resolver},
		{withResolver, "#" + resolver, resolver + "#" + resolver},
		{withResolver, "nameserver\t127.0.0.53", "nameserver\t127.0.0.53"},
	} {
		if got := c.complete(c.text); got != c.want || c.complete(got) != got {
			t.Errorf("%q became %q, and then %q", c.text, got, c.complete(got))
		}
	}
	if got := unnamedAddress("127.0.1.1 builder\n#127.0.1.2 old\n"); got != netip.MustParseAddr("127.0.1.2") {
		t.Errorf("the host name would be %s", got)
	}
}
