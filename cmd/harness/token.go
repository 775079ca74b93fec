package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func tokenCommand() command {
	return command{name: "token", args: "create|ls|revoke", summary: "make, list and revoke the tokens of remote clients",
		about:    "A daemon's TCP address needs a token; its unix socket needs none.",
		examples: "harness token create --name ci\nharness token ls\nharness token revoke ID",
		subcommands: []command{{
			name: "create", args: "[--name LABEL] [--read-only] [--sandbox NAME]… [--e2b]", run: createToken,
			summary: "make a token", about: "It is printed this once: the daemon keeps only its hash.",
			examples: "harness token create --name laptop\nharness token create --read-only --sandbox web --sandbox db",
			flags: outputFlags("the token",
				&cli.StringFlag{Name: "name", Usage: "list it as `LABEL`"},
				switchFlag("read-only", "", "let it look, and change nothing"),
				switchFlag("e2b", "", "make it a key for E2B's SDKs; see mount --listen-e2b"),
				&cli.GenericFlag{Name: "sandbox", Aliases: []string{"s"}, Value: new(repeated), Usage: "limit it to the sandbox `NAME`; may be repeated"}),
		}, {
			name: "ls", aliases: []string{"list"}, run: listTokens, flags: outputFlags("their IDs"),
			summary: "list the tokens", about: "The tokens themselves cannot be shown again.", examples: "harness token ls",
		}, {
			name: "revoke", args: "ID", least: 1, most: 1, run: revokeToken, suggest: []suggester{tokenIDs},
			summary: "revoke a token", about: "token ls lists the IDs.", examples: "harness token revoke ID",
		}}}
}

func createToken(c *call) error {
	// Passing over the -s of "harness -s NAME token create" would give more than was meant.
	if c.Lineage()[1].String("sandbox") != os.Getenv("HARNESS_SANDBOX") {
		return c.misuse("to limit a token, put --sandbox after create")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	request := wire.NewToken{Name: c.String("name"), ReadOnly: c.Bool("read-only"), E2B: c.Bool("e2b")}
	for _, names := range c.all("sandbox") {
		request.Sandboxes = append(request.Sandboxes, strings.Split(names, ",")...)
	}
	token, err := s.CreateToken(c.ctx(), request)
	if err != nil {
		return err
	}
	if token.Note != "" {
		fmt.Fprintln(os.Stderr, "harness:", oneLine(token.Note))
	}
	return printResult(c, token, token.Secret)
}

func listTokens(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	tokens, err := s.Tokens(c.ctx())
	if err != nil {
		return err
	}
	return printList(c, tokens, func(token wire.Token) string { return token.ID }, table(tokens,
		[]string{"ID", "NAME", "ACCESS", "SANDBOXES", "CREATED"}, func(token wire.Token) []string {
			access := "full"
			if token.ReadOnly {
				access = "read-only"
			}
			return []string{token.ID, token.Name, access, cmp.Or(strings.Join(token.Sandboxes, ","), "*"), token.CreatedAt.UTC().Format(time.RFC3339)}
		}))
}

func revokeToken(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	return s.RevokeToken(c.ctx(), c.arg(0))
}
