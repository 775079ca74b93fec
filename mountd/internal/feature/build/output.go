package build

import (
	"bytes"
	"context"
	"sync"

	"harness/mountd/internal/core/job"
	"harness/mountd/wire"
)

// maxLine is where a longer line of output is cut in two.
const maxLine = 16 << 10

// A follower reports what a job prints, line by line.
type follower struct {
	cancel  context.CancelFunc
	readers sync.WaitGroup
}

func (b *build) follow(ctx context.Context, j *job.Job) *follower {
	f := &follower{}
	ctx, f.cancel = context.WithCancel(ctx)
	var reporting sync.Mutex
	for _, output := range []*job.Output{j.Stdout, j.Stderr} {
		reader := output.Follow(true)
		f.readers.Go(func() {
			defer reader.Close()
			eachLine(ctx, reader, func(line string) {
				reporting.Lock()
				defer reporting.Unlock()
				b.Report(wire.BuildEvent{Output: &line})
			})
		})
	}
	return f
}

// stop returns when what has been printed so far is reported.
func (f *follower) stop() {
	f.cancel()
	f.readers.Wait()
}

func eachLine(ctx context.Context, reader *job.Reader, report func(string)) {
	// A reader goes on past the end of ctx while there is more, and a server may never stop printing.
	afterEnd := int64(job.OutputLimit)
	buffer, held := make([]byte, maxLine), 0
	for afterEnd > 0 {
		n, err := reader.Read(ctx, buffer[held:])
		if ctx.Err() != nil {
			afterEnd -= int64(n)
		}
		rest := buffer[:held+n]
		for end := bytes.IndexByte(rest, '\n'); end >= 0; end = bytes.IndexByte(rest, '\n') {
			report(string(rest[:end]))
			rest = rest[end+1:]
		}
		if len(rest) == maxLine || err != nil && len(rest) > 0 {
			report(string(rest))
			rest = nil
		}
		if err != nil {
			return
		}
		held = copy(buffer, rest)
	}
}
