package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"harness/mountd/wire"
)

func deleteFlag(usage string) cli.Flag { return switchFlag("delete", "d", usage) }

func networkCommands() []command {
	const rules = "A rule is a name, *.DOMAIN, an address or a CIDR range, with or without :PORT.\nharness set net POLICY replaces the whole policy."
	return []command{
		{name: "allow", args: "RULE…", least: 1, most: -1, run: allow, summary: "let a sandbox connect to hosts", about: rules,
			examples: "harness allow pypi.org '*.pythonhosted.org:443'\nharness allow host.internal:8080"},
		{name: "deny", args: "RULE…", least: 1, most: -1, run: deny, summary: "keep a sandbox from hosts, and cut its connections to them", about: rules,
			examples: "harness deny '*.example.com' 203.0.113.0/24"},
		{name: "netlog", run: netlog, flags: outputFlags("the targets"), summary: "list what a sandbox was allowed and denied",
			about: "It has the last 1,000 entries, oldest first.", examples: "harness netlog"},
		{name: "settings", run: settings, summary: "print a sandbox's keys, shares and ports as JSON",
			about: "harness secret lists its secrets.", examples: "harness settings | jq -r .net"},
		{name: "env", args: "KEY=VALUE…", least: 1, most: -1, run: env, flags: []cli.Flag{deleteFlag("unset each KEY")},
			summary: "set variables for a sandbox's commands", about: "The guest sees them, and commits may hold them. For a credential use harness secret.",
			examples: "harness env CI=1 LANG=C\nharness env -d CI"},
		{name: "secret", args: "[NAME [HOST…]]", most: -1, run: secret, summary: "let a sandbox use a credential that it never holds",
			about: `The value is read from stdin; if that is empty, the value stays as it is. The guest
gets a placeholder in $NAME, which the daemon swaps in the headers of HTTPS requests
to those hosts. Without arguments it lists the secrets.`,
			examples: "gh auth token | harness secret GITHUB_TOKEN api.github.com github.com\nharness secret -d GITHUB_TOKEN",
			flags:    outputFlags("their names", switchFlag("all", "", "for all sandboxes"), deleteFlag("remove the secret"))},
		{name: "forward", args: "HOSTPORT GUESTPORT", least: 1, most: 2, run: forward, flags: []cli.Flag{deleteFlag("stop forwarding HOSTPORT")},
			summary: "lead a port of the daemon's loopback to the guest", about: "Prints the host's port; 0 takes a free one. It lasts as long as the sandbox.",
			examples: "harness forward 8080 80\nharness forward -d 8080"},
		sshCommand(),
	}
}

func allow(c *call) error {
	return c.onChosen(waiting, func(s session) error { return s.Allow(c.ctx(), s.sandbox, c.args) })
}

func deny(c *call) error {
	return c.onChosen(waiting, func(s session) error { return s.Deny(c.ctx(), s.sandbox, c.args) })
}

func env(c *call) error {
	change := wire.Env{Set: c.args}
	if c.Bool("delete") {
		change = wire.Env{Unset: c.args}
	}
	if !utf8.ValidString(strings.Join(c.args, "")) { // JSON would change it
		return c.misuse("a variable is not UTF-8")
	}
	return c.onChosen(waiting, func(s session) error { return s.Env(c.ctx(), s.sandbox, change) })
}

func netlog(c *call) error {
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	events, err := s.Netlog(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, events, func(e wire.NetEvent) string { return e.Target }, table(events,
		[]string{"TIME", "VERDICT", "PROTOCOL", "TARGET", "ADDRESS", "COUNT", "DETAIL"}, func(e wire.NetEvent) []string {
			return []string{e.Time.UTC().Format(time.RFC3339), e.Verdict, e.Protocol, e.Target, e.Address, strconv.Itoa(e.Count), e.Detail}
		}))
}

func settings(c *call) error {
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	found, err := s.Settings(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printJSON(found)
}

func secret(c *call) error {
	if c.Bool("delete") && len(c.args) != 1 {
		return c.misuse("-d takes one name")
	}
	connect := func() (session, error) { return c.connectTo("") }
	if c.Bool("all") {
		connect = c.connect
	}
	s, err := connect()
	switch {
	case err != nil:
		return err
	case c.Bool("delete"):
		return s.RemoveSecret(c.ctx(), s.sandbox, c.arg(0))
	case len(c.args) == 0:
		return listSecrets(c, s)
	}
	value, err := readSecret(c)
	if err != nil {
		return err
	}
	if err := s.SetSecret(c.ctx(), s.sandbox, c.arg(0), wire.SetSecret{Hosts: c.args[1:], Value: value}); err != nil {
		return err
	}
	secrets, err := s.Secrets(c.ctx(), s.sandbox)
	printNotes(c, secretNotes(secrets, c.arg(0), value != nil)...)
	return err
}

// secretNotes says what the secret of that name lacks, or has not been given.
func secretNotes(secrets []wire.Secret, name string, gaveValue bool) []string {
	const how = "; a value is read from stdin, and every argument after the name is a host"
	for _, s := range secrets {
		switch {
		case s.Name != name:
		case !s.HasValue:
			return []string{name + " has no value yet" + how}
		case !gaveValue:
			return []string{name + " keeps the value that it had" + how}
		case len(s.Hosts) == 0:
			return []string{name + " has no hosts yet, so it is sent nowhere; give them after the name"}
		}
	}
	return nil
}

// readSecret returns nil for no value. On a terminal it does not echo.
func readSecret(c *call) (*string, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, 64<<10)) }
	if fd := int(os.Stdin.Fd()); isTerminal(os.Stdin) {
		modes, err := term.GetState(fd)
		if err != nil {
			return nil, err
		}
		fmt.Fprint(os.Stderr, "value: ")
		defer fmt.Fprintln(os.Stderr)
		defer func() { _ = term.Restore(fd, modes) }()
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
	}
	var value []byte
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case <-c.ctx().Done():
		return nil, c.ctx().Err()
	case err := <-done:
		if err != nil || len(value) == 0 {
			return nil, err
		}
	}
	if !utf8.Valid(value) {
		return nil, errors.New("the value is not UTF-8; give it as it would stand in a header")
	}
	return new(string(value)), nil
}

func listSecrets(c *call, s session) error {
	secrets, err := s.Secrets(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, secrets, func(s wire.Secret) string { return s.Name }, table(secrets,
		[]string{"NAME", "HOSTS", "FOR ALL", "HAS VALUE"}, func(s wire.Secret) []string {
			return []string{s.Name, strings.Join(s.Hosts, ","), strconv.FormatBool(s.Shared), strconv.FormatBool(s.HasValue)}
		}))
}

func forward(c *call) error {
	host, hostErr := strconv.Atoi(c.arg(0))
	if c.Bool("delete") {
		if hostErr != nil || len(c.args) > 1 {
			return c.misuse("-d takes one port number")
		}
		return c.onChosen(waiting, func(s session) error { return s.Unforward(c.ctx(), s.sandbox, host) })
	}
	guest, guestErr := strconv.Atoi(c.arg(1))
	if hostErr != nil || guestErr != nil {
		return c.misuse("give two port numbers")
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	made, err := s.Forward(c.ctx(), s.sandbox, wire.Port{Host: host, Guest: guest})
	if err != nil {
		return err
	}
	return printLine(strconv.Itoa(made.Host))
}
