// Package ninep speaks 9P2000.L in both directions: Serve offers a tree of
// nodes to any client, and Root shows what a Client reaches as a tree of nodes.
//
// The client's peer is Serve in a guest, which may be slow or hostile. Every
// call ends with its context or after a minute, every reply is bounded and
// checked, and one connection's failure touches no other. Attributes, link
// targets and missing names are remembered for 200 ms at most. Content is only
// read ahead, for a handle that goes through a large file in order.
package ninep

import (
	"io"
	"log/slog"

	"harness/fs"
	"harness/fs/ninep/internal/server"
)

// ServeOptions are the settings of Serve.
type ServeOptions struct {
	// Authorize is asked at every attach, and nil admits everyone. Until it has
	// agreed, a client gets eight messages of 4 KiB and 30 seconds. The names
	// choose nothing: every attach gets the root.
	Authorize func(uname, aname string) bool
	// Untrusted holds a client to 4,096 open files, fids up to 16,384, extended
	// attributes of 4 KiB, and 32 calls at once, behind which the rest wait. It
	// is for a tree in which no call waits for another.
	Untrusted bool
	Log       *slog.Logger
}

// Serve serves root to one connection until that ends, and closes it. It
// returns nil if the client hung up.
//
// An open, a read, a write or a Finish may block: it holds up no other call,
// and its context ends when the client flushes it or goes away. A Finisher is
// finished when a fid that was written to is clunked. Other calls end only with
// the connection; a rename waits for them, and holds up that connection's later
// calls, except reads and writes of open files.
//
// Linux should mount it with nodev, nosuid and no cache option: with cache=loose
// it believes that a Control file is empty.
func Serve(conn io.ReadWriteCloser, root fs.Dir, opts ServeOptions) error {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	return server.Serve(conn, server.Config{Root: root, Authorize: opts.Authorize, Untrusted: opts.Untrusted, Log: opts.Log})
}
