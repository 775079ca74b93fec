package envd

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"time"

	"connectrpc.com/connect"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// keepaliveEvery is less than the 50 seconds that the SDKs ask for, and than proxies' usual minute.
const keepaliveEvery = 25 * time.Second

// An rpc is a call of the Connect protocol. Its context also ends at the client's timeout.
type rpc struct {
	*call.Call
	ctx context.Context
}

func rpcOf(ctx context.Context) rpc { return rpc{call.From(ctx), ctx} }

func ask[Out any](r rpc, request ops.Typed[Out]) (Out, error) { return ops.Ask(r.ctx, r.Do(), request) }

// user is empty for the sandbox's own.
func (r rpc) user() string {
	user, rest, _ := r.R.BasicAuth()
	if group, ok := strings.CutSuffix(rest, ":"); ok { // the SDKs end it with a colon, and send no password
		return user + ":" + group
	}
	return user
}

// fromHome marks a relative path as E2B takes it: from the user's home, even if
// commands start elsewhere. The empty path stays, and means where they start.
func fromHome(path string) string {
	if path == "" {
		return path
	}
	return wire.GuestPath(path, "", "~")
}

type empty struct{}

// A codec is JSON under one of the names that connect-go knows. Under the name
// of protobuf's binary encoding it refuses every message.
type codec string

func (c codec) Name() string { return string(c) }

func (codec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

func (c codec) Unmarshal(text []byte, message any) error {
	switch {
	case c == "proto":
		return errors.New("harness does not have this feature of E2B: protobuf's binary encoding; send JSON")
	case len(text) == 0:
		return nil
	}
	return json.Unmarshal(text, message)
}

func (l lane) options() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithCodec(codec("json")), connect.WithCodec(codec("json; charset=utf-8")), connect.WithCodec(codec("proto")),
		connect.WithReadMaxBytes(l.message), connect.WithCompressMinBytes(math.MaxInt))
}

func unary[In, Out any](s *Server, procedure string, l lane, serve func(rpc, *In) (Out, error)) {
	s.handle(procedure, l, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, in *In) (*Out, error) {
		r := rpcOf(ctx)
		out, err := serve(r, in)
		if err != nil {
			return nil, rpcError(r, err)
		}
		return &out, nil
	}, l.options()))
}

func serverStream[In, Out any](s *Server, procedure string, serve func(rpc, *In, func(*Out) error) error) {
	s.handle(procedure, streams(), connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, in *In, out *connect.ServerStream[Out]) error {
		r := rpcOf(ctx)
		defer cutAfter(ctx, r.W)()
		return rpcError(r, serve(r, in, out.Send))
	}, streams().options()))
}

func clientStream[In any](s *Server, procedure string, l lane, serve func(rpc, *connect.ClientStream[In]) error) {
	s.handle(procedure, l, connect.NewClientStreamHandlerSimple(procedure, func(ctx context.Context, in *connect.ClientStream[In]) (*empty, error) {
		r := rpcOf(ctx)
		if err := serve(r, in); err != nil {
			return nil, rpcError(r, err)
		}
		return &empty{}, nil
	}, l.options()))
}
