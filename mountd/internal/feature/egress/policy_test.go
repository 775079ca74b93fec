package egress

import (
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

func TestParsePolicy(t *testing.T) {
	for text, want := range map[string]string{
		"none":                                 "none",
		" PUBLIC ":                             "public",
		"list":                                 "list",
		"Example.COM., .b.org:443  a.org:*":    "list,example.com,*.b.org:443,a.org",
		"https://example.com/,example.com":     "list,example.com",
		"bücher.example":                       "list,xn--bcher-kva.example",
		"!evil.com public 10.1.2.3/16:80-90":   "public,10.1.0.0/16:80-90,!evil.com",
		"localhost:1 127.0.0.1:1 10.0.2.2:1":   "list,host.internal:1",
		"[fd00::1]:22,fd00::/8:22,fd00::2":     "list,[fd00::1]:22,[fd00::/8]:22,fd00::2",
		"::ffff:10.0.0.1,*:443,!host.internal": "list,10.0.0.1,*:443,!host.internal",
		"list,intranet":                        "list,intranet",
	} {
		if policy, err := ParsePolicy(text); err != nil || policy.String() != want {
			t.Errorf("ParsePolicy(%q) = %v, %v; want %s", text, policy, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "empty", "off": "not a network policy", "none,public": "only one", "none,a.com": "allows nothing",
		"a.com:0": "port", "a.com:70000": "port", "a.com:9-1": "port", "a.com:": "port",
		"a.*.com": "wildcard", "10.0.*": "range", "a.com/path": "without a path", "10.0.0.0/33": "range",
		"127.1": "write a name", "a..com": "write a name", "!": "write a name",
		"host.internal": "port by port", "127.0.0.0/8": "port by port",
	} {
		if _, err := ParsePolicy(text); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), want) {
			t.Errorf("ParsePolicy(%q) = %v, want %q", text, err, want)
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	for _, seed := range []string{"public,!*.a.com:1-2", "[::1]:80 10.0.0.1/32", "https://bücher.example/", "none,!none.", "64:ff9b::/96"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := ParsePolicy(text)
		if err != nil {
			if !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.E2BIG) {
				t.Fatalf("the error has no kind: %v", err)
			}
			return
		}
		var again Policy
		encoded, _ := json.Marshal(policy)
		if err := json.Unmarshal(encoded, &again); err != nil || !reflect.DeepEqual(again, policy) {
			t.Fatalf("%q became %s and then %v, %v", text, encoded, again, err)
		}
	})
}

func TestAllowingAndDenying(t *testing.T) {
	policy := Policy{Mode: None}
	for _, step := range []struct {
		change     func(Policy, Rule) (Policy, error)
		rule, want string
	}{
		{Policy.Denying, "a.com", "none,!a.com"},
		{Policy.Allowing, "b.com", "list,b.com,!a.com"},
		{Policy.Allowing, "a.com", "list,b.com,a.com"},
		{Policy.Denying, "b.com", "list,a.com,!b.com"},
	} {
		rule, _ := ParseRule(step.rule)
		before := policy.String()
		next, err := step.change(policy, rule)
		if err != nil || next.String() != step.want || policy.String() != before {
			t.Fatalf("%s with %s gave %v, %v and left %v", before, rule, next, err, policy)
		}
		policy = next
	}
}

func TestCheck(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.200")}
	// A destination is NAME=ADDRESS, on port 443.
	for _, c := range []struct{ policy, allowed, denied string }{
		{"none", "", "=203.0.113.1 a.test="},
		{"public", "=203.0.113.1 a.test=2001:db8::1 =64:ff9b::cb00:7101 =100.128.0.1 =172.32.0.1 a.test=",
			"=203.0.113.200 =127.0.0.1 =127.9.9.9 =0.0.0.0 =0.1.2.3 =10.0.0.1 =172.16.0.1 =192.168.1.1 =100.64.0.1 =100.127.255.255 " +
				"=169.254.169.254 =168.63.129.16 =192.0.0.192 =198.19.0.1 =224.0.0.1 =255.255.255.255 =:: =::1 =fe80::1 =fe80::1%eth0 =fd00::1 =fec0::1 =ff02::1 " +
				"=::ffff:127.0.0.1 =::10.0.0.1 =64:ff9b::a9fe:a9fe =64:ff9b::cb00:71c8 =64:ff9b:1::1 =2002:a00:1::1 =2001::1 intranet= a.internal="},
		{"a.test,*.b.test,c.test:80", "a.test=203.0.113.1 x.y.b.test=203.0.113.1",
			"=203.0.113.1 a.test=10.0.0.1 b.test=203.0.113.1 xb.test=203.0.113.1 xa.test=203.0.113.1 c.test=203.0.113.1"},
		{"public,10.0.0.0/8,203.0.113.200,!10.9.0.0/16", "=10.0.0.1 a.test=10.0.0.1 =203.0.113.200", "=10.9.0.1 a.test=64:ff9b::a09:1 =192.168.0.1"},
		{"public,!a.test,!203.0.113.7:400-500", "b.test=203.0.113.1", "a.test=203.0.113.1 b.test=203.0.113.7"},
		{"0.0.0.0/0:443,::/0", "=10.0.0.1", "=127.0.0.1 =::1 =0.0.0.0 =224.0.0.1"},
		{"localhost:443", "a.test=127.0.0.1", "=127.0.0.2"},
		{"*,a.internal", "a.internal=", "b.internal= a.internal=10.0.0.1"},
	} {
		policy, err := ParsePolicy(c.policy)
		if err != nil {
			t.Fatal(err)
		}
		for want, destinations := range map[bool]string{true: c.allowed, false: c.denied} {
			for destination := range strings.FieldsSeq(destinations) {
				name, address, _ := strings.Cut(destination, "=")
				to := target{name: name, port: 443}
				if address != "" {
					to.addr = netip.MustParseAddr(address)
				}
				if err := policy.check(to, own); (err == nil) != want {
					t.Errorf("under %s, %s gave %v", c.policy, destination, err)
				}
			}
		}
	}
}
