package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// A progress says on stderr that work goes on, once it has taken a while. As a
// writer it counts bytes.
type progress struct {
	what          string
	bytes         atomic.Int64
	stopped, done chan struct{}
}

func (c *call) progress(what string) *progress { return c.progressWithSteps(what, nil) }

func (c *call) progressWithSteps(what string, steps <-chan string) *progress {
	p := &progress{what: oneLine(what), stopped: make(chan struct{}), done: make(chan struct{})}
	if c.Bool("quiet") {
		close(p.done)
	} else {
		go p.show(steps)
	}
	return p
}

func (p *progress) Write(data []byte) (int, error) {
	p.bytes.Add(int64(len(data)))
	return len(data), nil
}

func (p *progress) stop() {
	close(p.stopped)
	<-p.done
}

// show keeps one line fresh on a terminal, and adds a line now and then to a log.
func (p *progress) show(steps <-chan string) {
	defer close(p.done)
	started := time.Now()
	first, every, end, eraser := 5*time.Second, 30*time.Second, "\n", ""
	if isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" {
		first, every, end, eraser = time.Second, time.Second, "", "\r\x1b[K"
	}
	erase := ""
	for next := time.After(first); ; {
		select {
		case <-p.stopped:
			fmt.Fprint(os.Stderr, erase)
			return
		case step := <-steps:
			fmt.Fprintln(os.Stderr, erase+oneLine(step))
		case <-next:
			carried := ""
			if n := p.bytes.Load(); n > 0 {
				carried = humanize.IBytes(uint64(n)) + ", "
			}
			fmt.Fprintf(os.Stderr, "%s%s (%s%.0fs)%s", erase, p.what, carried, time.Since(started).Seconds(), end)
			next, erase = time.After(every), eraser
		}
	}
}
