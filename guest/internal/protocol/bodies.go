package protocol

import (
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// About describes init, in the link's welcome.
type About struct {
	Features []string
	Kernel   string
}

func (a *About) fields(c *codec) {
	c.strings(&a.Features)
	c.string(&a.Kernel)
}

// A Request is a call on the control stream. Each kind uses a few of the fields.
type Request struct {
	Call     uint64
	Clock    int64  // Thaw, Wake: Unix nanoseconds, or 0 to leave the clock alone
	Seed     []byte // Wake
	Hostname string // Wake
	Job      string // Signal, Release
	Signal   syscall.Signal
	Serial   uint64   // Release: of the latest Start, since a later one may overtake it
	Cause    uint64   // Freeze: the stream of the call that asked for it, or 0
	Shares   []string // Wake: all mount points. Mount, Unmount: one
	Files    []string // Wake: the Label of each
}

func (r *Request) fields(c *codec) {
	number(c, &r.Call)
	number(c, &r.Clock)
	c.bytes(&r.Seed)
	c.string(&r.Hostname)
	c.string(&r.Job)
	number(c, &r.Signal)
	number(c, &r.Serial)
	number(c, &r.Cause)
	if c.later(len(r.Shares)+len(r.Files) > 0) {
		c.strings(&r.Shares)
		c.strings(&r.Files)
	}
}

// FeaturePIDs is that of an init whose Reply about a job has its PID.
const FeaturePIDs = "pids"

// A Reply answers a Request, a Start or an Attach.
type Reply struct {
	Call     uint64
	Errno    syscall.Errno
	Sentence string
	Jobs     []string // Wake
	Token    uint64   // Start, Attach: names the attachment
	Input    int64    // Attach: bytes of input taken so far
	From     Offsets  // Attach: where the output resumes
	Lacks    []string // Wake: the Label of each file to send
	PID      uint32   // Start, Attach: of the job's first process, with FeaturePIDs; 0 if it could not be run
}

func (r *Reply) fields(c *codec) {
	number(c, &r.Call)
	number(c, &r.Errno)
	c.string(&r.Sentence)
	c.strings(&r.Jobs)
	number(c, &r.Token)
	number(c, &r.Input)
	r.From.fields(c)
	if c.later(len(r.Lacks) > 0 || r.PID != 0) {
		c.strings(&r.Lacks)
	}
	if c.later(r.PID != 0) {
		number(c, &r.PID)
	}
}

// ReplyTo reports the outcome of a call.
func ReplyTo(call uint64, err error) *Reply {
	if err == nil {
		return &Reply{Call: call}
	}
	return &Reply{Call: call, Errno: fs.Errno(err), Sentence: err.Error()}
}

// Err is the reported failure, made safe to show and to hand to a kernel.
func (r *Reply) Err() error {
	switch {
	case r.Errno == 0:
		return nil
	case r.Errno > unix.EHWPOISON || r.Errno == syscall.EINTR:
		return fs.Errorf(syscall.EIO, "%s", Printable(r.Sentence))
	}
	return fs.Errorf(r.Errno, "%s", Printable(r.Sentence))
}

// Printable makes text from the guest into one short line with no escapes.
func Printable(text string) string {
	const limit = 1024
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text[:min(len(text), limit)])
}

// A Start asks for a new job.
type Start struct {
	ID                     string
	Serial                 uint64 // counts the Starts on one link
	Args, Env              []string
	Dir                    string
	Script                 []byte
	Timeout                time.Duration
	Stdin, Merge, Terminal bool
	Size                   Size
	User                   string // needs FeatureUsers, unless it is root
}

func (s *Start) fields(c *codec) {
	c.string(&s.ID)
	number(c, &s.Serial)
	c.strings(&s.Args)
	c.strings(&s.Env)
	c.string(&s.Dir)
	c.bytes(&s.Script)
	number(c, &s.Timeout)
	c.flag(&s.Stdin)
	c.flag(&s.Merge)
	c.flag(&s.Terminal)
	s.Size.fields(c)
	if c.later(s.User != "") {
		c.string(&s.User)
	}
}

// An Attach asks for a job's output, and takes it from any earlier attachment.
type Attach struct {
	ID   string
	From Offsets
}

func (a *Attach) fields(c *codec) {
	c.string(&a.ID)
	a.From.fields(c)
}

// An Attachment names the outcome of one Start or Attach.
type Attachment struct {
	ID    string
	Token uint64
}

func (a *Attachment) fields(c *codec) {
	c.string(&a.ID)
	number(c, &a.Token)
}

// Offsets are positions in a job's stdout and stderr.
type Offsets [2]int64

func (o *Offsets) fields(c *codec) {
	number(c, &o[0])
	number(c, &o[1])
}

// A Size is a terminal's.
type Size struct{ Cols, Rows uint16 }

func (s *Size) fields(c *codec) {
	number(c, &s.Cols)
	number(c, &s.Rows)
}

// An Exit is how a job's first process ended.
type Exit struct {
	Code, Signal uint8
	TimedOut     bool
}

func (e *Exit) fields(c *codec) {
	number(c, &e.Code)
	number(c, &e.Signal)
	c.flag(&e.TimedOut)
}
