package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	mcpclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"harness/mountd/rig"
)

// An outsideAgent talks to harness mcp with mcp-go, which shares no code with the server's SDK.
type outsideAgent struct {
	*mcpclient.Client
	t *testing.T
}

func (s site) connectAgent(t *testing.T, flags ...string) outsideAgent {
	t.Helper()
	client, err := mcpclient.NewStdioMCPClient(rig.Binary(t, "harness"), s.env, append([]string{"mcp"}, flags...)...)
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	_, err = client.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{
		ProtocolVersion: mcp.LATEST_PROTOCOL_VERSION, ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}})
	must(t, err)
	return outsideAgent{client, t}
}

func (a outsideAgent) tools() string {
	a.t.Helper()
	listed, err := a.ListTools(a.t.Context(), mcp.ListToolsRequest{})
	must(a.t, err)
	var names []string
	for _, tool := range listed.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// call takes its arguments as the members of a JSON object.
func (a outsideAgent) call(tool, arguments string) (*mcp.CallToolResult, error) {
	ctx, cancel := context.WithTimeout(a.t.Context(), 15*time.Minute*time.Duration(slowness()))
	defer cancel()
	return a.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: json.RawMessage("{" + arguments + "}")}})
}

func (a outsideAgent) answer(tool, arguments string, wantRefusal bool, parts []string) string {
	a.t.Helper()
	result, err := a.call(tool, arguments)
	must(a.t, err)
	var text, last string
	for _, content := range result.Content {
		last = mcp.GetTextFromContent(content)
		text += last
	}
	if !wantRefusal && tool != "list" && !strings.HasPrefix(last, "[sandbox ") {
		a.t.Errorf("%s %s names no sandbox: %.2000q", tool, arguments, text)
	}
	if result.IsError != wantRefusal || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
		a.t.Fatalf("%s %s: refused is %v, and it said %.2000q; want %v and %q", tool, arguments, result.IsError, text, wantRefusal, parts)
	}
	if strings.HasPrefix(last, "[sandbox ") {
		return strings.TrimSuffix(text, last)
	}
	return text
}

// does makes a call that must work, and whose answer must have these parts.
func (a outsideAgent) does(tool, arguments string, parts ...string) string {
	a.t.Helper()
	return a.answer(tool, arguments, false, parts)
}

func (a outsideAgent) isRefused(tool, arguments string, parts ...string) {
	a.t.Helper()
	a.answer(tool, arguments, true, parts)
}

func (a outsideAgent) reads(arguments, want string) {
	a.t.Helper()
	if got := a.does("read", arguments); got != want {
		a.t.Fatalf("read %s gave %q, want %q", arguments, got, want)
	}
}
