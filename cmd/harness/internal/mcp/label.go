package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// subjectKey is the context key of the name of the sandbox that a call is about.
type subjectKey struct{}

// about notes which sandbox the reply is to name.
func about(ctx context.Context, name string) {
	if subject, ok := ctx.Value(subjectKey{}).(*string); ok {
		*subject = name
	}
}

// label ends each reply with its sandbox's name, as most calls leave that to a
// default. It is a text of its own, so that a file's content stays exact. Being
// middleware, it also sees the calls that the library refuses for their arguments.
func (s *server) label(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		var name string
		result, err := next(context.WithValue(ctx, subjectKey{}, &name), method, request)
		call, isCall := request.(*sdk.CallToolRequest)
		reply, _ := result.(*sdk.CallToolResult)
		if !isCall || reply == nil || err != nil {
			return result, err
		}
		if name == "" {
			name = s.meant(ctx, call.Params)
		}
		if name != "" {
			reply.Content = append(reply.Content, say("[sandbox "+name+"]")...)
		}
		return reply, nil
	}
}

// meant names the sandbox of a call that failed before it found one.
func (s *server) meant(ctx context.Context, call *sdk.CallToolParamsRaw) string {
	var given struct{ Sandbox, Name string }
	_ = json.Unmarshal(call.Arguments, &given) // that may be why it failed
	name := strings.TrimSpace(given.Sandbox)
	switch call.Name {
	case "list":
		return ""
	case "create":
		name = given.Name
	case "remove": // it has no default
	default:
		if box, err := s.lookUp(ctx, name); err == nil {
			return box.Name
		}
		name = cmp.Or(name, s.Default)
	}
	quoted := fmt.Sprintf("%.80q", name)
	return quoted[1 : len(quoted)-1]
}
