package ctl

import (
	"slices"
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func buildVerb() verb {
	return verb{usage: "build [--no-cache] NAME DIR [file=F] [target=T] [arg=K=V…] [start=S] [ready=S] [ready_timeout=T] [KEY=VALUE…]",
		about:    "make the image NAME from the Dockerfile in a folder of the host",
		takesKey: func(key wire.Key) bool { return key.Create && slices.Contains(wire.BuildKeys(), key.Name) },
		flags:    []string{"--no-cache"}, least: 2, most: -1, request: build}
}

func build(c call) (ops.Request, error) {
	if c.words[1] == "" {
		return nil, c.misuse("the folder's name is empty")
	}
	body := wire.Build{Name: c.words[0], Dir: c.words[1], NoCache: c.has("--no-cache"), Keys: wire.Keys{}}
	own := map[string]*string{"file": &body.File, "target": &body.Target, "start": &body.Start, "ready": &body.Ready, "ready_timeout": &body.ReadyTimeout}
	pairs, err := parsePairs(c.words[2:])
	for _, p := range pairs {
		switch name := strings.ReplaceAll(p.key, "-", "_"); {
		case own[name] != nil:
			*own[name] = p.value
		case name == "arg":
			body.Args = append(body.Args, p.value)
		default:
			body.Keys.Add(p.key, describeKey(p.key).Parse(p.value)...)
		}
	}
	return ops.Build{Build: body}, err
}

func runBuild(build ops.Builder) error {
	var tail wire.BuildTail
	_, err := build(nil, tail.Add)
	return tail.Explain(err)
}
