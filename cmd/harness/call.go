package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/fs/atomicfile"
	"harness/mountd"
	"harness/mountd/client"
)

// A call is one use of a command.
type call struct {
	*cli.Context
	args         []string
	hasDashes    bool
	beforeDashes int // how many of args stood before "--"
}

func (c *call) ctx() context.Context { return c.Context.Context }

// arg returns "" for one that was left out.
func (c *call) arg(i int) string {
	if i < len(c.args) {
		return c.args[i]
	}
	return ""
}

func (c *call) misuse(cause string) error {
	return exitError{misused, fmt.Errorf("%s\nusage: %s", cause, c.Command.UsageText)}
}

// A remote says which daemon to talk to. Without a URL it is the home's own.
type remote struct {
	home               mountd.Home
	url, token, caFile string
}

// openRemote takes each setting from option, and else from config.toml.
func openRemote(option func(name string) string) (remote, error) {
	home, err := mountd.OpenHome()
	return remote{home: home, url: strings.TrimRight(cmp.Or(option("url"), home.Config.URL), "/"),
		token: cmp.Or(option("token"), home.Config.Token), caFile: option("ca-file")}, err
}

func (r remote) client() (*client.Client, error) {
	if r.url == "" {
		return client.Local(r.home.Dir), nil
	}
	return client.Remote(r.url, r.token, r.caFile)
}

// currentFile holds the current sandbox's name. Each daemon has its own.
func (r remote) currentFile() string {
	if r.url == "" {
		return filepath.Join(r.home.Dir, "current")
	}
	return filepath.Join(r.home.Dir, fmt.Sprintf("current-%.8x", sha256.Sum256([]byte(r.url))))
}

func (r remote) current() string {
	name, _ := os.ReadFile(r.currentFile())
	return strings.TrimSpace(string(name))
}

func (r remote) setCurrent(name string) error {
	if err := os.MkdirAll(r.home.Dir, 0o700); err != nil {
		return err
	}
	return atomicfile.Write(r.currentFile(), []byte(name+"\n"))
}

// A session is a daemon that is ready, and the sandbox that a command is about.
type session struct {
	*client.Client
	remote
	sandbox string
}

// connect starts the local daemon if need be.
func (c *call) connect() (session, error) {
	remote, err := openRemote(c.String)
	if err != nil {
		return session{}, err
	}
	daemon, err := remote.client()
	if err != nil {
		return session{}, err
	}
	program, err := os.Executable()
	if err != nil {
		return session{}, err
	}
	defer c.progress("waiting for the daemon").stop()
	return session{Client: daemon, remote: remote}, daemon.StartDaemon(c.ctx(), []string{program, daemonCommand().name})
}

// sandbox returns named, or else what -s, the environment or use chose.
func (c *call) sandbox(named string) (string, error) {
	remote, err := openRemote(c.String)
	if err != nil {
		return "", err
	}
	// An unset variable in a script must not fall through to another sandbox.
	if named == "" && c.IsSet("sandbox") && c.String("sandbox") == "" && !emptyInEnvironment("HARNESS_SANDBOX") {
		return "", c.misuse("the sandbox's name is empty")
	}
	// A shell that completes the name in the tree adds the slash.
	if name := strings.TrimSuffix(cmp.Or(named, c.String("sandbox"), remote.current()), "/"); name != "" {
		return name, nil
	}
	return "", errors.New("there is no current sandbox; make one with harness create, choose one with harness use NAME, or give -s NAME")
}

func emptyInEnvironment(key string) bool {
	value, set := os.LookupEnv(key)
	return set && value == ""
}

func (c *call) connectTo(named string) (session, error) {
	sandbox, err := c.sandbox(named)
	if err != nil {
		return session{}, err
	}
	s, err := c.connect()
	s.sandbox = sandbox
	return s, err
}

// onSandbox makes a request about the named sandbox, or else the chosen one, and shows what it is doing.
func (c *call) onSandbox(named, doing string, request func(*client.Client, context.Context, string) error) error {
	s, err := c.connectTo(named)
	if err != nil {
		return err
	}
	defer c.progress(doing).stop()
	return request(s.Client, c.ctx(), s.sandbox)
}

// onChosen is onSandbox for a request that has more arguments.
func (c *call) onChosen(doing string, request func(session) error) error {
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	defer c.progress(doing).stop()
	return request(s)
}

// onDaemon makes a request that is about no one sandbox.
func (c *call) onDaemon(doing string, request func(*client.Client, context.Context) error) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	defer c.progress(doing).stop()
	return request(s.Client, c.ctx())
}

// waiting is what a request is doing that is quick once the sandbox is free.
const waiting = "waiting for the sandbox"

// errorOf drops a result that the command does not print.
func errorOf[T any](_ T, err error) error { return err }
