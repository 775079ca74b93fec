package sshd

import (
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

func TestSFTPStartsAtHomeWhereverCommandsDo(t *testing.T) {
	env, shape := coretest.New(t, coretest.Options{}), coretest.Shape()
	shape.WorkDir = "/workspace"
	box, err := env.Host.Create(sandbox.Order{Name: "box", Shape: shape})
	env.Must(err)
	if commands, files := box.Info().Shape.StartDir(), logIn(t.Context(), ops.SSHServer{Sandbox: box}, "root").Home(); commands != "/workspace" || files != "/root" {
		t.Errorf("commands start in %s, and SFTP in %s", commands, files)
	}
}
