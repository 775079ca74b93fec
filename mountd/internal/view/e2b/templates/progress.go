package templates

import (
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/feature/build/dockerfile"
	"harness/mountd/wire"
)

// A build's statuses.
const (
	waiting  = "waiting"
	building = "building"
	ready    = "ready"
	failed   = "error"
)

// The SDK knows the steps before the first and after the last by these names.
const (
	baseStep = "base"
	lastStep = "finalize"
)

const (
	maxOutput = 1 << 20 // of one build's log, in bytes
	entryCost = 100     // what an entry takes besides its message
)

// progress is a build's status and log.
type progress struct {
	mu     sync.Mutex
	status string
	step   string
	log    []logEntry // only ever appended to
	output int
	tail   wire.BuildTail
	reason *reason
}

type logEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
	Step      string    `json:"step,omitempty"`
}

// A reason's step lets the SDK point at the line of the program that added it.
type reason struct {
	Message string `json:"message"`
	Step    string `json:"step,omitempty"`
}

func (p *progress) read() (status string, log []logEntry, _ *reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status, p.log, p.reason
}

func (p *progress) current() string {
	status, _, _ := p.read()
	return status
}

func (p *progress) begin() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status != waiting {
		return fs.Errorf(syscall.EINVAL, "this build was started already; request a new one")
	}
	p.status = building
	return nil
}

func stepName(number int) string {
	if number == 0 {
		return baseStep
	}
	return strconv.Itoa(number)
}

func (p *progress) add(event wire.BuildEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail.Add(event)
	switch {
	case event.Output != nil:
		p.addOutput(*event.Output)
	case event.Note != "":
		p.write("warn", event.Note)
	case event.Step != "":
		p.step = stepName(event.Line)
		if strings.HasPrefix(event.Step, "START ") {
			p.step = lastStep
		}
		message := "[" + p.step + "] " + event.Step
		if event.Cached {
			message = "CACHED " + message
		}
		p.write("info", message)
	}
}

func (p *progress) addOutput(line string) {
	if p.output > maxOutput {
		return
	}
	p.write("info", line)
	p.output += len(line) + entryCost
	if p.output > maxOutput {
		p.write("warn", "the log is full, and leaves out all further output")
	}
}

func (p *progress) write(level, message string) {
	p.log = append(p.log, logEntry{time.Now().UTC(), level, message, p.step})
}

func (p *progress) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.status = ready
		return
	}
	if number, blamed := dockerfile.LineOf(err); blamed {
		p.step = stepName(number)
	}
	p.status, p.reason = failed, &reason{p.tail.Explain(err).Error(), p.step}
	p.write("error", err.Error())
}
