// Package envd serves what E2B's SDKs ask of the program of that name in E2B's
// guests: commands, terminals, files and watches. Our guests run no such program.
//
// The content of files travels as plain HTTP. All else is the Connect protocol
// with JSON, which is the only encoding that the SDKs use. So the messages are
// ordinary structs, tagged as protobuf's JSON mapping would name their fields.
package envd

import (
	"context"
	"net/http"
	"time"

	"harness/mountd/internal/keyed"
	"harness/mountd/internal/view/e2b/call"
)

// A lane bounds one kind of request, so that a sandbox's clients can make the
// daemon hold only so much. Each has its own, so that input which no process
// reads does not hold up the signal that would end it.
type lane struct {
	name    string
	atOnce  int // for one sandbox; more wait their turn
	message int // the most bytes in one
}

func shortCalls() lane { return lane{"short", 256, 64 << 10} }
func streams() lane    { return lane{"streams", 1024, 4 << 20} }
func inputs() lane     { return lane{"inputs", 32, 16 << 20} }
func listings() lane   { return lane{"listings", 4, 64 << 10} }
func transfers() lane  { return lane{name: "transfers", atOnce: 64} }

// A Server answers requests whose caller and sandbox are known.
type Server struct {
	routes   http.ServeMux
	turns    keyed.Semaphores // by sandbox and lane
	watchers watchers
}

// New returns one, which its owner closes. Each call brings the config with it.
func New(call.Config) *Server {
	s := &Server{}
	const process, files = "/process.Process/", "/filesystem.Filesystem/"
	serverStream(s, process+"Start", start)
	serverStream(s, process+"Connect", follow)
	unary(s, process+"List", listings(), listProcesses)
	unary(s, process+"Update", shortCalls(), update)
	unary(s, process+"SendInput", inputs(), sendInput)
	clientStream(s, process+"StreamInput", inputs(), streamInput)
	unary(s, process+"CloseStdin", shortCalls(), closeStdin)
	unary(s, process+"SendSignal", shortCalls(), sendSignal)

	unary(s, files+"Stat", shortCalls(), stat)
	unary(s, files+"ListDir", listings(), listDir)
	unary(s, files+"MakeDir", shortCalls(), makeDir)
	unary(s, files+"Move", shortCalls(), move)
	unary(s, files+"Remove", listings(), remove)
	serverStream(s, files+"WatchDir", s.watchers.stream)
	unary(s, files+"CreateWatcher", shortCalls(), s.watchers.create)
	unary(s, files+"GetWatcherEvents", shortCalls(), s.watchers.events)
	unary(s, files+"RemoveWatcher", shortCalls(), s.watchers.remove)

	s.handle("GET /files", transfers(), plain(download))
	s.handle("POST /files", transfers(), plain(upload))
	s.routes.Handle("/", plain(func(c *call.Call) error { return call.Lacks(c.R.Method + " " + c.R.URL.EscapedPath() + " of envd") }))
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Close ends the watches that clients poll.
func (s *Server) Close() error {
	s.watchers.closeAll()
	return nil
}

func (s *Server) handle(pattern string, l lane, handler http.Handler) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := call.From(r.Context())
		release, err := s.turns.TakeOneOf(r.Context(), c.Sandbox.ID()+" "+l.name, l.atOnce)
		if err != nil {
			c.Refuse(err)
			return
		}
		defer release()
		defer cutAfter(r.Context(), w)()
		handler.ServeHTTP(w, r)
	})
}

// cutAfter frees a handler that waits for a stalled client, soon after ctx has ended.
func cutAfter(ctx context.Context, w http.ResponseWriter) (stop func()) {
	const grace = 5 * time.Second // for the last message, which says why
	done := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(done)
		connection, soon := http.NewResponseController(w), time.Now().Add(grace)
		_, _ = connection.SetReadDeadline(soon), connection.SetWriteDeadline(soon) // it may be closed already
	})
	return func() {
		if !cancel() {
			<-done
		}
	}
}

func plain(serve func(*call.Call) error) http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		c := call.From(r.Context())
		if err := serve(c); err != nil {
			c.Refuse(plainError(c, err))
		}
	})
}
