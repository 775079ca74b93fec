package egress

import (
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
)

// A Mode says what is allowed before any rule is.
type Mode int

const (
	Public Mode = iota // the Internet
	None               // nothing, whatever the rules say
	List               // only what the rules allow
)

const maxRules = 4096

func modeWords() []string { return []string{Public: "public", None: "none", List: "list"} }

// A Policy says where a guest may connect. A Deny rule wins over everything.
// Its methods never change its slices, so copies may share them.
type Policy struct {
	Mode  Mode
	Allow []Rule
	Deny  []Rule
}

// ParsePolicy reads words apart by commas or spaces: at most one of none,
// public and list, rules to allow, and rules to deny with a ! before them.
// Rules without a mode are a list.
func ParsePolicy(text string) (Policy, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(words) == 0 {
		return Policy{}, fs.Errorf(syscall.EINVAL, "the network policy is empty; write none, public, or hosts apart by commas")
	}
	policy, hasMode := Policy{Mode: List}, false
	for _, word := range words {
		if mode := slices.Index(modeWords(), strings.ToLower(word)); mode >= 0 {
			if hasMode {
				return Policy{}, fs.Errorf(syscall.EINVAL, "the network policy %q may have only one of none, public and list", text)
			}
			policy.Mode, hasMode = Mode(mode), true
			continue
		}
		word, deny := strings.CutPrefix(word, "!")
		rule, err := ParseRule(word)
		switch {
		case err != nil:
		case deny:
			policy.Deny, err = withRule(policy.Deny, rule)
		case !hasMode && len(words) == 1 && rule.name == word && !strings.ContainsAny(word, ".*"):
			// Most likely a misspelt mode, such as "off".
			err = fs.Errorf(syscall.EINVAL, "%q is not a network policy; write none, public, or for a host of that name list,%s", word, word)
		default:
			policy.Allow, err = withAllowed(policy.Allow, rule)
		}
		if err != nil {
			return Policy{}, err
		}
	}
	if policy.Mode == None && len(policy.Allow) > 0 {
		return Policy{}, fs.Errorf(syscall.EINVAL, "the network policy none allows nothing; leave it out to allow only %s", policy.Allow[0])
	}
	return policy, nil
}

// Allowing returns the policy with rule allowed and no longer denied. None
// becomes a list.
func (p Policy) Allowing(rule Rule) (Policy, error) {
	if p.Mode == None {
		p.Mode, p.Allow = List, nil
	}
	allow, err := withAllowed(p.Allow, rule)
	if err != nil {
		return Policy{Mode: None}, err
	}
	return Policy{Mode: p.Mode, Allow: allow, Deny: withoutRule(p.Deny, rule)}, nil
}

// Denying returns the policy with rule denied and no longer allowed.
func (p Policy) Denying(rule Rule) (Policy, error) {
	deny, err := withRule(p.Deny, rule)
	if err != nil {
		return Policy{Mode: None}, err
	}
	return Policy{Mode: p.Mode, Allow: withoutRule(p.Allow, rule), Deny: deny}, nil
}

func withAllowed(rules []Rule, rule Rule) ([]Rule, error) {
	if rule.prefix.Addr().IsLoopback() && rule.low == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the host's loopback is opened port by port; write it as in %s:8080", HostName)
	}
	return withRule(rules, rule)
}

func withRule(rules []Rule, rule Rule) ([]Rule, error) {
	if slices.Contains(rules, rule) {
		return rules, nil
	}
	if len(rules) >= maxRules {
		return nil, fs.Errorf(syscall.E2BIG, "a network policy allows or denies at most %d rules; use wildcards or ranges", maxRules)
	}
	return append(slices.Clip(rules), rule), nil
}

func withoutRule(rules []Rule, rule Rule) []Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r == rule })
}

// String returns the text that ParsePolicy turns into the same policy.
func (p Policy) String() string {
	words := []string{modeWords()[p.Mode]}
	for _, rule := range p.Allow {
		switch word := rule.String(); {
		case p.Mode == None:
		case slices.Contains(modeWords(), word):
			words = append(words, word+".")
		default:
			words = append(words, word)
		}
	}
	for _, rule := range p.Deny {
		words = append(words, "!"+rule.String())
	}
	return strings.Join(words, ",")
}

// MarshalText returns String.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is ParsePolicy.
func (p *Policy) UnmarshalText(text []byte) error {
	policy, err := ParsePolicy(string(text))
	if err == nil {
		*p = policy
	}
	return err
}

// A denial is the policy's reason for refusing something.
type denial string

func (d denial) Error() string { return string(d) }

const (
	errNoNetwork denial = "the policy is none"
	errNotListed denial = "no rule allows it"
)

// checkLookup says whether the host may ask DNS about name. A query reaches
// whoever runs the name's servers, so it is a way out too.
func (p Policy) checkLookup(name string) error {
	if p.Mode == None {
		return errNoNetwork
	}
	for _, rule := range p.Deny {
		if rule.low == 0 && rule.hasName(name) {
			return denial("the rule deny " + rule.String())
		}
	}
	if p.Mode == List && !slices.ContainsFunc(p.Allow, func(r Rule) bool { return r.hasName(name) }) {
		return errNotListed
	}
	return nil
}

// check says whether t may be dialled by a host whose addresses are own.
func (p Policy) check(t target, own []netip.Addr) error {
	if p.Mode == None {
		return errNoNetwork
	}
	for _, rule := range p.Deny {
		if rule.matches(t) {
			return denial("the rule deny " + rule.String())
		}
	}
	allowed := func(opens func(Rule) bool) bool {
		return slices.ContainsFunc(p.Allow, func(r Rule) bool { return r.matches(t) && opens(r) })
	}
	byAddress := func(r Rule) bool { return r.hasAddr(t.addr) }
	switch addr := embedded(t.addr); {
	case !addr.IsValid():
		if internalName(t.name) && !allowed(func(r Rule) bool { return r.name != "*" }) {
			return denial("an internal name, which needs a rule of its own")
		}
	case !unicast(addr):
		return denial("not the address of one machine")
	case addr.IsLoopback():
		if !allowed(func(r Rule) bool { return r.prefix.Addr().IsLoopback() && r.low != 0 }) {
			return denial("the host's loopback, which needs a rule with the port")
		}
	case slices.Contains(own, addr) || slices.Contains(own, t.addr):
		if !allowed(byAddress) {
			return denial("an address of the host, which needs a rule by address")
		}
	case internal(addr):
		if !allowed(byAddress) {
			return denial("a private address, which needs a rule by address")
		}
	}
	if p.Mode == List && !allowed(func(Rule) bool { return true }) {
		return errNotListed
	}
	return nil
}
