package egress

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"
)

const (
	maxQuery     = 1232
	maxUDPAnswer = 512
)

func dnsAddress() netip.AddrPort { return netip.AddrPortFrom(gatewayAddr(), 53) }

func (l *link) receiveQuery(ports udpPorts, query []byte) {
	if len(query) > maxQuery {
		return
	}
	reply := func(query []byte, admitted bool) {
		if answer := l.answer(query, admitted, maxUDPAnswer); answer != nil {
			l.sendUDP(ports, answer)
		}
	}
	if !l.queryRate.Allow() || !l.queries.take() {
		reply(query, false)
		return
	}
	query = bytes.Clone(query)
	go func() {
		defer l.queries.give()
		reply(query, true)
	}()
}

// serveQueries is DNS over TCP.
func (l *link) serveQueries(guest net.Conn) error {
	for {
		_ = guest.SetDeadline(time.Now().Add(flowIdleTimeout))
		var size uint16
		if err := binary.Read(guest, binary.BigEndian, &size); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(guest, query); err != nil {
			return err
		}
		answer := l.answer(query, l.queryRate.Allow(), maxPacket)
		if answer == nil {
			return errors.New("not a DNS query")
		}
		if _, err := guest.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
			return err
		}
	}
}

// answer returns nil for what is not a query. None of the guest's bytes go
// further than this, but for a valid name.
func (l *link) answer(query []byte, admitted bool, limit int) []byte {
	var parser dns.Parser
	head, err := parser.Start(query)
	if err != nil || head.Response {
		return nil
	}
	reply := dns.Message{Header: dns.Header{ID: head.ID, Response: true, RecursionDesired: head.RecursionDesired, RecursionAvailable: true}}
	if question, err := parser.Question(); err != nil || head.OpCode != 0 || question.Class != dns.ClassINET {
		reply.RCode = dns.RCodeFormatError
	} else {
		reply.Questions = []dns.Question{question}
		reply.Answers, reply.RCode = l.resolve(question, admitted)
	}
	packed, err := reply.Pack()
	if err != nil {
		reply.Answers, reply.RCode = nil, dns.RCodeServerFailure
		packed, _ = reply.Pack()
	} else if len(packed) > limit {
		reply.Answers, reply.Truncated = nil, true
		packed, _ = reply.Pack()
	}
	return packed
}

func (l *link) resolve(question dns.Question, admitted bool) ([]dns.Resource, dns.RCode) {
	name := canonicalName(question.Name.String())
	if !validName(name) {
		return nil, dns.RCodeNameError
	}
	var bodies []dns.ResourceBody
	var err error = denial("too many queries")
	if admitted {
		bodies, err = l.records(l.ctx, name, question.Type)
	}
	if err != nil || len(bodies) > 0 {
		l.log.add(outcome("dns", name, err))
	}
	switch {
	case errors.As(err, new(denial)):
		return nil, dns.RCodeRefused
	case notFound(err):
		return nil, dns.RCodeNameError
	case err != nil:
		return nil, dns.RCodeServerFailure
	}
	var answers []dns.Resource
	for _, body := range bodies {
		answers = append(answers, dns.Resource{Header: dns.ResourceHeader{Name: question.Name, Class: dns.ClassINET, TTL: answerTTL}, Body: body})
	}
	return answers, dns.RCodeSuccess
}

func (n *Network) records(ctx context.Context, name string, kind dns.Type) ([]dns.ResourceBody, error) {
	addr := gatewayAddr()
	if name != HostName {
		if err := n.Policy().checkLookup(name); err != nil {
			return nil, err
		}
		if kind != dns.TypeA {
			return n.gateway.serviceRecords(ctx, name, kind)
		}
		// What a proxy can reach, the host need not be able to resolve.
		if !n.gateway.proxied(name) {
			if _, err := n.lookup(ctx, name, false); err != nil {
				return nil, err
			}
		}
		addr = n.gateway.names.address(name)
	}
	if kind != dns.TypeA {
		return nil, nil
	}
	return []dns.ResourceBody{&dns.AResource{A: addr.As4()}}, nil
}

func (g *Gateway) proxied(name string) bool {
	for _, port := range []uint16{443, httpPort} {
		if proxy, err := g.proxyFor(target{name: name, port: port}); proxy != nil || err != nil {
			return true
		}
	}
	return false
}

// A serviceResolver is a Resolver that knows more than addresses.
type serviceResolver interface {
	LookupTXT(ctx context.Context, name string) ([]string, error)
	LookupMX(ctx context.Context, name string) ([]*net.MX, error)
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
}

// serviceRecords returns none for the kinds that it does not know, AAAA among
// them: the guest has no IPv6.
func (g *Gateway) serviceRecords(ctx context.Context, name string, kind dns.Type) (bodies []dns.ResourceBody, err error) {
	resolver, ok := g.config.Resolver.(serviceResolver)
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	switch kind {
	case dns.TypeTXT:
		var texts []string
		texts, err = resolver.LookupTXT(ctx, rooted(name))
		for _, text := range texts {
			var parts []string
			for ; len(text) > 255; text = text[255:] {
				parts = append(parts, text[:255])
			}
			bodies = append(bodies, &dns.TXTResource{TXT: append(parts, text)})
		}
	case dns.TypeMX:
		var exchanges []*net.MX
		exchanges, err = resolver.LookupMX(ctx, rooted(name))
		for _, exchange := range exchanges {
			if host, err := dns.NewName(exchange.Host); err == nil {
				bodies = append(bodies, &dns.MXResource{Pref: exchange.Pref, MX: host})
			}
		}
	case dns.TypeSRV:
		var services []*net.SRV
		_, services, err = resolver.LookupSRV(ctx, "", "", rooted(name))
		for _, service := range services {
			if host, err := dns.NewName(service.Target); err == nil {
				bodies = append(bodies, &dns.SRVResource{Priority: service.Priority, Weight: service.Weight, Port: service.Port, Target: host})
			}
		}
	}
	// The resolver does not say whether the name is missing or only this kind.
	if notFound(err) {
		return nil, nil
	}
	return bodies, err
}
