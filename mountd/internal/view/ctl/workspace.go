package ctl

import (
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func workspaceVerbs() []verb {
	return []verb{
		{usage: "share HOSTDIR GUESTDIR [ro] [env=NAME], or share -d GUESTDIR",
			about: "show a folder of the host in the guest, live; -d ends that",
			flags: []string{"-d"}, least: 1, most: 4, request: share},
	}
}

func share(c call) (ops.Request, error) {
	if c.has("-d") != (len(c.words) == 1) {
		return nil, c.misuse("give two folders, or -d and one")
	}
	if c.has("-d") {
		return ops.Unshare{On: c.on, Guest: c.words[0]}, nil
	}
	body := wire.Share{Host: c.words[0], Guest: c.words[1]}
	for _, word := range c.words[2:] {
		if name, ok := strings.CutPrefix(word, "env="); ok && name != "" {
			body.Env = name
		} else if strings.EqualFold(word, "ro") {
			body.ReadOnly = true
		} else {
			return nil, c.misuse("unknown option " + excerpt(word))
		}
	}
	return ops.Share{On: c.on, Share: body}, nil
}
