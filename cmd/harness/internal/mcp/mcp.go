// Package mcp offers a daemon's sandboxes to an agent, as tools of the Model
// Context Protocol.
//
// The agent is not trusted. No argument of a tool names a file of the host,
// runs there, or changes a sandbox's network, secrets or shares. Every answer is
// bounded, and a file is never overwritten by one who has not seen it as it is.
package mcp

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/client"
)

// Config is what the user decides, and the agent cannot change.
type Config struct {
	Version string
	Daemon  *client.Client
	// Ready is called before each tool, so that a daemon may be started again.
	Ready func(context.Context) error
	// Tools names tools, or "desktop" for all of those. Empty means all.
	Tools    []string
	ReadOnly bool
	// Sandboxes holds names or patterns, and is empty for all. Those that the
	// agent makes are always offered.
	Sandboxes []string
	Default   string   // the sandbox of calls that name none
	Images    []string // that create may use; the first is its default
	Net       string   // the policy of created sandboxes, if not the daemon's
}

type server struct {
	Config
	made     made
	views    views
	followed followed
}

// A tool is one that can be added to a server.
type tool struct {
	name     string
	readOnly bool
	addTo    func(*sdk.Server)
}

const (
	reads   = true
	changes = false
)

// define makes a tool whose arguments' schema is that of In.
func define[In any](s *server, name string, readOnly bool, description string, do func(context.Context, In) ([]sdk.Content, error)) tool {
	return tool{name, readOnly, func(to *sdk.Server) {
		described := &sdk.Tool{Name: name, Description: description, InputSchema: schemaOf[In](), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: readOnly}}
		sdk.AddTool(to, described, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
			err := s.Ready(ctx)
			var content []sdk.Content
			if err == nil {
				content, err = do(ctx, in)
			}
			if err != nil {
				return nil, nil, errors.New(clip(err.Error(), maxError))
			}
			return &sdk.CallToolResult{Content: content}, nil, nil
		})
	}}
}

// schemaOf gives each argument one type, as some models' APIs refuse a list of
// them. If In has no schema it returns nil, and adding the tool then says why.
func schemaOf[In any]() *jsonschema.Schema {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		return nil
	}
	for _, argument := range schema.Properties {
		if types := slices.DeleteFunc(argument.Types, func(name string) bool { return name == "null" }); len(types) == 1 {
			argument.Type, argument.Types = types[0], nil
		}
	}
	return schema
}

func (s *server) offered() ([]tool, error) {
	all := slices.Concat(s.sandboxTools(), s.runTools(), s.backgroundTools(), s.fileTools(), s.historyTools(), s.diffTools(), s.trialTools(), s.desktopTools())
	var known []string
	for _, t := range all {
		known = append(known, t.name)
	}
	for _, name := range s.Tools {
		if name != desktopGroup && !slices.Contains(known, name) {
			return nil, fs.Errorf(syscall.EINVAL, "there is no tool %q; there are %s, and %s for all of those", name, strings.Join(known, ", "), desktopGroup)
		}
	}
	all = slices.DeleteFunc(all, func(t tool) bool {
		return s.ReadOnly && !t.readOnly || !s.chose(t.name)
	})
	if len(all) == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "none of the tools that were chosen only reads; choose others, or leave out --read-only")
	}
	return all, nil
}

// chose reports whether the user's choice of tools has that one.
func (c Config) chose(tool string) bool {
	group, _, _ := strings.Cut(tool, "_")
	return len(c.Tools) == 0 || slices.Contains(c.Tools, tool) || slices.Contains(c.Tools, group)
}

const instructions = `These tools work in sandboxes: Linux machines, apart from the user's. Each reply ends with the name of the one that it is about.
A commit saves a sandbox's files and, unless it is a container, its memory and running processes. Commit before a risky step, and checkout to undo it.
Fork to try several things from one point, and keep the winner with branch or merge.`

// Serve speaks the protocol on stdin and stdout until the client leaves.
func Serve(ctx context.Context, config Config) error {
	for _, pattern := range config.Sandboxes {
		if _, err := path.Match(pattern, ""); err != nil {
			return fs.Errorf(syscall.EINVAL, "%q is neither a sandbox's name nor a pattern such as try-*", pattern)
		}
	}
	s := &server{Config: config}
	tools, err := s.offered()
	if err != nil {
		return err
	}
	service := sdk.NewServer(&sdk.Implementation{Name: "harness", Version: config.Version}, &sdk.ServerOptions{Instructions: instructions})
	service.AddReceivingMiddleware(s.label)
	for _, t := range tools {
		t.addTo(service)
	}
	if err := service.Run(ctx, &sdk.StdioTransport{}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
