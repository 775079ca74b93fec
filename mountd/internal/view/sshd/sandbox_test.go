package sshd_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"harness/mountd/internal/feature/sshkey"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/view/sshd"
)

// A simulated guest has only root, like one whose init is from before users.
func TestALoginNameThatTheGuestLacks(t *testing.T) {
	key := must(sshkey.HostKey(t.TempDir() + "/key"))
	to := ops.SSHServer{Sandbox: opstest.New(t, ops.Limits{}).Create("box"), HostKey: key, Admits: func(context.Context, string, ssh.PublicKey) bool { return true }}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	for _, test := range []struct{ login, stdout, stderr string }{
		{"root", "in\n", ""},
		{"+root", "in\n", ""},
		{"alice", "in\n", "harness: logging in as root, since this guest's init is too old"},
		{"Alice Smith", "in\n", `harness: logging in as root, since "Alice Smith" is no user`},
		{"+alice", "", "harness: this guest's init is too old"},
	} {
		served := make(chan error, 1)
		go func() { served <- sshd.ServeSandbox(t.Context(), to, must(listener.Accept())) }()
		client := must(ssh.Dial("tcp", listener.Addr().String(),
			&ssh.ClientConfig{User: test.login, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(key.PublicKey())}))
		var said strings.Builder
		session := must(client.NewSession())
		session.Stderr = &said
		got, err := session.Output("echo in")
		if string(got) != test.stdout || (err == nil) != (test.stdout != "") || !strings.HasPrefix(said.String(), test.stderr) || test.stderr == "" && said.Len() > 0 {
			t.Errorf("%s gets %q and %q, %v", test.login, got, said.String(), err)
		}
		check(client.Close())
		check(<-served)
	}
}
