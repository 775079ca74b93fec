package ctl

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

type pair struct{ key, value string }

// parsePairs reads KEY=VALUE words, with or without spaces around the sign.
func parsePairs(words []string) ([]pair, error) {
	var pairs []pair
	for len(words) > 0 {
		word := words[0]
		for words = words[1:]; len(words) > 0 && (strings.HasPrefix(words[0], "=") ||
			strings.HasSuffix(word, "=") && !strings.Contains(words[0], "=")); words = words[1:] {
			word += words[0]
		}
		key, value, _ := strings.Cut(word, "=")
		if key == "" || value == "" {
			return nil, fs.Errorf(syscall.EINVAL, "%.80q is not KEY=VALUE", word)
		}
		pairs = append(pairs, pair{strings.ToLower(key), value})
	}
	return pairs, nil
}

// describeKey returns the zero value for an unknown key, which is for ops to refuse.
func describeKey(name string) wire.Key {
	keys := ops.Keys()
	if at := slices.IndexFunc(keys, func(key wire.Key) bool { return key.Name == name }); at >= 0 {
		return keys[at]
	}
	return wire.Key{}
}

// parseKeys reads KEY=VALUE words that are keys of create or set.
func parseKeys(words []string) (wire.Keys, error) {
	pairs, err := parsePairs(words)
	keys := wire.Keys{}
	for _, p := range pairs {
		keys.Add(p.key, describeKey(p.key).Parse(p.value)...)
	}
	return keys, err
}

// options reads KEY=VALUE words into the variables of their keys.
func (c call) options(words []string, into map[string]*string) error {
	pairs, err := parsePairs(words)
	for _, p := range pairs {
		if into[p.key] == nil {
			return c.misuse("unknown key " + excerpt(p.key))
		}
		*into[p.key] = p.value
	}
	return err
}
