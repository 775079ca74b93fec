package pid1

import (
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"harness/guest/internal/protocol"
)

// ownNames are those that stand for the guest itself: its host name, the reverse
// of its addresses, and localhost with all below it (RFC 6761).
type ownNames struct {
	hostname string
	address  netip.Addr
}

// answer returns the reply to a query. For a name that is not the guest's own,
// that is the one to send if the gateway has none.
func (o ownNames) answer(query []byte) (packed []byte, own bool, err error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, false, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, false, err
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	records, own := o.records(strings.ToLower(question.Name.String()))
	if !own {
		reply.RCode = dnsmessage.RCodeServerFailure
	}
	if body := records[question.Type]; body != nil {
		reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: body}}
	}
	packed, err = reply.Pack()
	if err != nil { // a host name such as a..b can't be written in DNS
		reply.Answers = nil
		packed, err = reply.Pack()
	}
	return packed, own, err
}

type records = map[dnsmessage.Type]dnsmessage.ResourceBody

func (o ownNames) records(name string) (found records, own bool) {
	rooted := strings.TrimSuffix(o.hostname, ".") + "."
	switch {
	case o.hostname != "" && strings.EqualFold(name, rooted):
		return records{dnsmessage.TypeA: &dnsmessage.AResource{A: o.address.As4()}}, true
	case name == reverseName(o.address) || name == reverseName(netip.MustParseAddr(protocol.Address)):
		host, err := dnsmessage.NewName(rooted)
		return records{dnsmessage.TypePTR: &dnsmessage.PTRResource{PTR: host}}, err == nil
	case strings.HasSuffix("."+name, ".localhost."):
		return records{
			dnsmessage.TypeA:    &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
			dnsmessage.TypeAAAA: &dnsmessage.AAAAResource{AAAA: netip.IPv6Loopback().As16()},
		}, true
	}
	return nil, false
}

func reverseName(address netip.Addr) string {
	b := address.As4()
	return fmt.Sprintf("%d.%d.%d.%d.in-addr.arpa.", b[3], b[2], b[1], b[0])
}
