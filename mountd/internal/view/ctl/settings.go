package ctl

import (
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func settingVerbs() []verb {
	return []verb{
		{usage: "set KEY VALUE",
			about: "change a setting", takesKey: ofSet,
			least: 1, most: 3, takesDashes: true, request: set},
		{usage: "env KEY=VALUE…, or env -d KEY…",
			about: "set or delete variables for later commands; write a line break as $'\\n'",
			flags: []string{"-d"}, least: 1, most: -1, request: func(c call) (ops.Request, error) {
				if c.has("-d") {
					return ops.Env{On: c.on, Env: wire.Env{Unset: c.words}}, nil
				}
				return ops.Env{On: c.on, Env: wire.Env{Set: c.words}}, nil
			}},
	}
}

// set takes a sign between the key and the value too, and a value of two words, as in "10 minutes".
func set(c call) (ops.Request, error) {
	key, value := strings.Join(c.words, " "), ""
	if end := strings.IndexAny(key, " ="); end >= 0 {
		key, value = key[:end], strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(key[end:]), "="))
	}
	key = strings.ToLower(key)
	described := describeKey(key)
	if described.Set && value == "" {
		return nil, c.misuse("the value is missing")
	}
	return ops.Set{On: c.on, Set: wire.Set{Keys: wire.Keys{key: described.Parse(value)}}}, nil
}

// secretVerb is the root's too, where it is about the secrets that all sandboxes have.
func secretVerb() verb {
	return verb{usage: "secret NAME HOST…, or secret -d NAME",
		about: "declare a secret that only those hosts get, or delete it; its value goes in secrets/NAME, or the root's .secrets/NAME",
		flags: []string{"-d"}, least: 1, most: -1, request: func(c call) (ops.Request, error) {
			switch {
			case c.has("-d") && len(c.words) > 1:
				return nil, c.misuse("-d takes one name")
			case c.has("-d"):
				return ops.RemoveSecret{On: c.on, Name: c.words[0]}, nil
			case len(c.words) == 1:
				return nil, c.misuse("name the hosts that may get it")
			}
			return ops.SetSecret{On: c.on, Name: c.words[0], SetSecret: wire.SetSecret{Hosts: c.words[1:]}}, nil
		}}
}
