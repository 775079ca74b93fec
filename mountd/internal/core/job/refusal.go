package job

import "sync"

// A LastRefusal is what the err file of a job, a sandbox or the daemon shows.
type LastRefusal struct {
	refusalMu sync.Mutex
	refusal   string
}

// Report remembers why the last command was refused; nil clears it.
func (l *LastRefusal) Report(err error) {
	l.refusalMu.Lock()
	defer l.refusalMu.Unlock()
	l.refusal = ""
	if err != nil {
		l.refusal = err.Error()
	}
}

// Refusal returns what Report was last told.
func (l *LastRefusal) Refusal() string {
	l.refusalMu.Lock()
	defer l.refusalMu.Unlock()
	return l.refusal
}
