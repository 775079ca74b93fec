package e2b

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPolicyOfOutbound(t *testing.T) {
	for _, c := range []struct{ usual, allow, deny, want string }{
		{"public", "", "", ""},
		{"public", "10.0.0.0/8", "", ""},
		{"public", "", "0.0.0.0/0", "none"},
		{"public,!b.test", "a.test 192.0.2.1", "0.0.0.0/0", "list,a.test,192.0.2.1,!b.test"},
		{"public", "0.0.0.0/0", "0.0.0.0/0", ""}, // as a rule it would open private addresses
		{"public", "192.0.2.128/25", "192.0.2.0/24", "public,!192.0.2.0/25"},
		{"none", "", "192.0.2.1", "none,!192.0.2.1"},
		{"public", "public", "0.0.0.0/0", "list,public."},
		{"public", "a.test", "", "error"},
		{"public", "*", "192.0.2.1", "error"},
		{"public", "a.test,public", "0.0.0.0/0", "error"},
	} {
		got, err := outbound{AllowOut: strings.Fields(c.allow), DenyOut: strings.Fields(c.deny)}.policy(c.usual, nil)
		if err != nil {
			got = "error"
		}
		if got != c.want {
			t.Errorf("%+v gives %q, %v", c, got, err)
		}
	}
}

func TestTooManyPiecesAreRefusedBeforeAllAreMade(t *testing.T) {
	asked := outbound{DenyOut: slices.Repeat([]string{"::/0"}, maxRanges/2)}
	for i := range maxRanges / 2 {
		asked.AllowOut = append(asked.AllowOut, fmt.Sprintf("2001:db8:%x::1", i))
	}
	if _, err := asked.policy("public", nil); err == nil || !strings.Contains(err.Error(), "cuts denyOut") {
		t.Errorf("got %v", err)
	}
}

func TestARangeWithoutHoles(t *testing.T) {
	address := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(last)}) }
	prefix := rapid.Custom(func(t *rapid.T) netip.Prefix {
		return netip.PrefixFrom(address(rapid.IntRange(0, 255).Draw(t, "last")), rapid.IntRange(23, 32).Draw(t, "bits")).Masked()
	})
	rapid.Check(t, func(t *rapid.T) {
		whole, holes := prefix.Draw(t, "whole"), rapid.SliceOfN(prefix, 0, 4).Draw(t, "holes")
		left, _ := splitRanges(appendWithout(nil, whole, holes))
		for last := range 256 {
			holds := func(p netip.Prefix) bool { return p.Contains(address(last)) }
			if slices.ContainsFunc(left, holds) != (holds(whole) && !slices.ContainsFunc(holes, holds)) {
				t.Fatalf("%v is wrong about %s", left, address(last))
			}
		}
	})
}
