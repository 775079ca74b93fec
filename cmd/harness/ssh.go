package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"
	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func sshCommand() command {
	return command{name: "ssh", args: "[NAME] [-- CMD…]", most: -1, run: ssh, suggest: []suggester{sandboxNames, oneOf()},
		summary: "log in to a sandbox with ssh",
		about: `It registers a key of its own, made on first use, and runs this machine's ssh. The
image needs no sshd. With --config, ssh, scp, sftp and editors can do the same.`,
		examples: "harness ssh\nharness ssh box -- uname -a\nharness ssh --config box >>~/.ssh/config && scp notes.txt box:",
		flags: []cli.Flag{switchFlag("config", "", "print an entry for ssh's config file"),
			switchFlag("stdio", "", "connect stdin and stdout to the SSH server, as a ProxyCommand"), userFlag("log in as")}}
}

func ssh(c *call) error {
	names, remoteCommand := c.args, []string(nil)
	if slices.Contains(c.Args().Slice(), "--") {
		names, remoteCommand = c.args[:c.beforeDashes], c.args[c.beforeDashes:]
	}
	if len(names) > 1 {
		return c.misuse("put -- before the command")
	}
	s, err := c.connectTo(strings.Join(names, ""))
	if err != nil {
		return err
	}
	if c.Bool("stdio") {
		return relaySSH(c, s)
	}
	box, err := s.Sandbox(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	login := cmp.Or(box.User, "root")
	if c.IsSet("user") {
		login = wire.ExactLogin + c.String("user")
	}
	options, err := sshOptions(c, s, box.Name, login)
	if err != nil {
		return err
	}
	if c.Bool("config") {
		_, err := fmt.Printf("Host %s\n  %s\n", oneLine(box.Name), strings.Join(options, "\n  "))
		return err
	}
	program, err := exec.LookPath("ssh")
	if err != nil {
		return fmt.Errorf("%w; install openssh-client, or use harness exec --pty", err)
	}
	args := []string{"ssh"}
	for _, option := range options {
		args = append(args, "-o", option)
	}
	// The token reaches the ProxyCommand where other users cannot see it.
	if err := os.Setenv("HARNESS_TOKEN", s.token); err != nil {
		return err
	}
	return syscall.Exec(program, slices.Concat(args, []string{"--", box.Name}, remoteCommand), os.Environ())
}

// sshOptions registers the home's key. The host's key goes unchecked, since the
// connection to the daemon has shown who that is.
func sshOptions(c *call, s session, name, user string) ([]string, error) {
	identity := filepath.Join(s.home.Dir, "ssh-identity")
	public, err := os.ReadFile(identity + ".pub")
	if errors.Is(err, os.ErrNotExist) {
		public, err = makeIdentity(identity)
	}
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	proxy := []string{"env", "HARNESS_HOME=" + s.home.Dir, "HARNESS_URL=" + s.url, program, "ssh", "--stdio", name}
	if s.caFile != "" {
		caFile, err := filepath.Abs(s.caFile)
		if err != nil {
			return nil, err
		}
		proxy = append(proxy, "--ca-file", caFile)
	}
	literal := strings.NewReplacer("%", "%%").Replace
	return []string{"User " + oneLine(user), "ProxyCommand " + literal(shellquote.Join(proxy...)),
		`IdentityFile "` + literal(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(identity)) + `"`, "IdentitiesOnly yes",
		"StrictHostKeyChecking no", "UserKnownHostsFile /dev/null", "LogLevel ERROR"}, s.Authorize(c.ctx(), s.sandbox, string(public))
}

func makeIdentity(path string) (public []byte, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if said, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "harness", "-f", path).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("making a key with ssh-keygen, of openssh-client: %w %s", err, said)
	}
	return os.ReadFile(path + ".pub")
}

func relaySSH(c *call, s session) error {
	conn, err := s.DialSSH(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn) // ssh says so if that was too early
	return nil
}
