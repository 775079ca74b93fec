package ctl

import (
	"cmp"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func networkVerbs() []verb {
	return []verb{
		{usage: "allow HOST[:PORT]…",
			about: "let the guest connect to these",
			least: 1, most: -1, request: func(c call) (ops.Request, error) {
				return ops.Allow{On: c.on, Rules: wire.Rules{Rules: c.words}}, nil
			}},
		{usage: "deny HOST[:PORT]…",
			about: "keep the guest from these",
			least: 1, most: -1, request: func(c call) (ops.Request, error) {
				return ops.Deny{On: c.on, Rules: wire.Rules{Rules: c.words}}, nil
			}},
		{usage: "forward HOSTPORT GUESTPORT, or forward -d HOSTPORT",
			about: "lead a port of the host to one of the guest; -d ends that",
			flags: []string{"-d"}, least: 1, most: 2, request: forward},
		{usage: "authorize PUBLIC-KEY, or authorize -d FINGERPRINT",
			about:    "let an SSH key log in; -d takes that back",
			freeText: true, request: func(c call) (ops.Request, error) {
				if word, rest := cutWord(c.text); word == "-d" {
					return ops.Unauthorize{On: c.on, SSHLogin: wire.SSHLogin{PublicKey: rest}}, nil
				}
				return ops.Authorize{On: c.on, SSHLogin: wire.SSHLogin{PublicKey: c.text}}, nil
			}},
	}
}

func forward(c call) (ops.Request, error) {
	if c.has("-d") != (len(c.words) == 1) {
		return nil, c.misuse("give two ports, or -d and one")
	}
	host, err := ops.ParsePort(c.words[0], 0)
	if c.has("-d") {
		return ops.Unforward{On: c.on, Port: host}, err
	}
	guest, guestErr := ops.ParsePort(c.words[1], 1)
	return ops.Forward{On: c.on, Port: wire.Port{Host: int(host), Guest: int(guest)}}, cmp.Or(err, guestErr)
}
