package e2b

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/net/http/httpguts"

	"harness/fs"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

const allTraffic = "0.0.0.0/0"

// outbound says where a guest may connect. Here an allowance wins over a denial, and in a policy it loses.
type outbound struct {
	AllowOut []string `json:"allowOut"`
	DenyOut  []string `json:"denyOut"`
}

type newNetwork struct {
	outbound
	AllowPublicTraffic   *bool  `json:"allowPublicTraffic"`
	ExposeLocalhostPorts *bool  `json:"exposeLocalhostPorts"`
	MaskRequestHost      string `json:"maskRequestHost"`
}

func (s *Server) addNetwork(keys wire.Keys, network newNetwork, internet *bool) error {
	if !isNotFalse(network.ExposeLocalhostPorts) {
		return call.Lacks("exposeLocalhostPorts false; allowPublicTraffic false keeps every port to those with a token")
	}
	if mask := network.MaskRequestHost; mask != "" {
		if !httpguts.ValidHostHeader(strings.ReplaceAll(mask, "${PORT}", "1")) {
			return fs.Errorf(syscall.EINVAL, "maskRequestHost is %.80q; give a host, and perhaps :${PORT}", mask)
		}
		keys.Add("label", hostMaskLabel+"="+mask)
	}
	policy, err := network.policy(s.Net, internet)
	// With no policy of its own a sandbox follows the daemon's, and a limited key can make it.
	if policy != "" {
		keys.Add("net", policy)
	}
	return err
}

func (s *Server) updateNetwork(c *call.Call) error {
	var body struct {
		outbound
		Internet *bool `json:"allow_internet_access"`
	}
	box, err := find(c, &body)
	if err != nil {
		return err
	}
	policy, err := body.policy(s.Net, body.Internet)
	if err != nil {
		return err
	}
	if policy == "" {
		policy = s.Net
	}
	return noContent(c, set(c, box, wire.Keys{"net": {policy}}))
}

// policy returns the one that does what is asked, or "" if that is the daemon's usual
// one. It allows more than that only where allowOut makes an exception to denying all.
func (o outbound) policy(usual string, internet *bool) (string, error) {
	allowed, names := splitRanges(o.AllowOut)
	denied, notRanges := splitRanges(o.DenyOut)
	if len(notRanges) > 0 {
		return "", fs.Errorf(syscall.EINVAL, "denyOut has %.80q; it takes addresses and ranges", notRanges[0])
	}
	policy, err := egress.ParsePolicy(usual)
	everything := netip.MustParsePrefix(allTraffic)
	deniesAll := !isNotFalse(internet) || slices.Contains(denied, everything)
	switch {
	case err != nil || slices.Contains(allowed, everything) || deniesAll && slices.Contains(names, "*"):
		return "", err
	case deniesAll:
		policy.Mode, policy.Allow = egress.None, nil
		return withRules(policy, egress.Policy.Allowing, o.AllowOut)
	case len(names) > 0:
		return "", fs.Errorf(syscall.EINVAL, "allowOut has the name %.80q, which restricts nothing by itself; put %s in denyOut", names[0], allTraffic)
	case len(denied) == 0:
		return "", nil
	case len(allowed)+len(denied) > maxRanges:
		return "", fs.Errorf(syscall.E2BIG, "allowOut and denyOut have at most %d entries between them", maxRanges)
	}
	var rules []string
	for _, prefix := range denied {
		rules = appendWithout(rules, prefix, allowed)
		if len(rules) > maxPieces {
			return "", fs.Errorf(syscall.E2BIG, "allowOut cuts denyOut into more than %d ranges; give fewer, or put %s in denyOut", maxPieces, allTraffic)
		}
	}
	return withRules(policy, egress.Policy.Denying, rules)
}

const (
	maxRanges = 1024
	maxPieces = 4096 // one address cuts an IPv6 range into as many as 128
)

func withRules(policy egress.Policy, add func(egress.Policy, egress.Rule) (egress.Policy, error), rules []string) (string, error) {
	for _, text := range rules {
		rule, err := egress.ParseRule(text)
		if err == nil {
			policy, err = add(policy, rule)
		}
		if err != nil {
			return "", err
		}
	}
	return policy.String(), nil
}

func splitRanges(entries []string) (ranges []netip.Prefix, others []string) {
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if address, err := netip.ParseAddr(entry); err == nil {
			entry = fmt.Sprint(address, "/", address.BitLen())
		}
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			ranges = append(ranges, prefix.Masked())
		} else {
			others = append(others, entry)
		}
	}
	return ranges, others
}

// appendWithout appends ranges that together are whole, less the holes.
func appendWithout(ranges []string, whole netip.Prefix, holes []netip.Prefix) []string {
	holes = slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(whole) })
	if len(holes) == 0 {
		return append(ranges, whole.String())
	}
	if slices.ContainsFunc(holes, func(hole netip.Prefix) bool { return hole.Bits() <= whole.Bits() }) {
		return ranges
	}
	bytes := whole.Addr().AsSlice()
	bytes[whole.Bits()/8] |= 0x80 >> (whole.Bits() % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	for _, half := range []netip.Addr{whole.Addr(), upper} {
		ranges = appendWithout(ranges, netip.PrefixFrom(half, whole.Bits()+1), holes)
	}
	return ranges
}

type shownNetwork struct {
	AllowOut           []string `json:"allowOut,omitempty"`
	DenyOut            []string `json:"denyOut,omitempty"`
	AllowPublicTraffic bool     `json:"allowPublicTraffic"`
	MaskRequestHost    string   `json:"maskRequestHost,omitempty"`
}

// networkOf tells the policy that holds now, to a key that may know it.
func (s *Server) networkOf(c *call.Call, box wire.Sandbox) (shown shownNetwork, internet *bool, err error) {
	shown = shownNetwork{AllowPublicTraffic: s.publisherOf(box) != nil, MaskRequestHost: box.Labels[hostMaskLabel]}
	if !c.Key.Unlimited() {
		return shown, nil, nil
	}
	settings, err := call.Ask(c, ops.Settings{On: on(box)})
	if err != nil {
		return shown, nil, err
	}
	policy, err := egress.ParsePolicy(settings.Net)
	if policy.Mode != egress.Public {
		shown.DenyOut = []string{allTraffic}
	}
	for _, rule := range policy.Allow {
		shown.AllowOut = append(shown.AllowOut, rule.String())
	}
	for _, rule := range policy.Deny {
		shown.DenyOut = append(shown.DenyOut, rule.String())
	}
	return shown, new(policy.Mode != egress.None), err
}
