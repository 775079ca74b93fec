package fs

import "context"

// ProcessKey is the context key under which a server gives the ID of the host's
// process that makes a call, if it can tell.
type ProcessKey struct{}

// Process returns that ID, or 0.
func Process(ctx context.Context) int {
	id, _ := ctx.Value(ProcessKey{}).(int)
	return id
}
