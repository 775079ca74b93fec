package egress

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// An Entry is one line of a network's log.
type Entry struct {
	Time     time.Time `json:"time"`     // of the last time that it happened
	Verdict  string    `json:"verdict"`  // allowed, denied, failed or cut
	Protocol string    `json:"protocol"` // tcp, udp, dns, ip, or secret for a swap
	Target   string    `json:"target"`   // HOST:PORT, or the name asked for
	Address  string    `json:"address,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Count    int       `json:"count"`
}

// String returns the entry as a line, without the newline.
func (e Entry) String() string {
	line := fmt.Sprintf("%s %s %s %s", e.Time.UTC().Format(time.RFC3339), e.Verdict, e.Protocol, e.Target)
	if e.Address != "" {
		line += " (" + e.Address + ")"
	}
	if e.Count > 1 {
		line += fmt.Sprintf(" x%d", e.Count)
	}
	if e.Detail != "" {
		line += ": " + e.Detail
	}
	return line
}

type netlog struct {
	mu      sync.Mutex
	entries []Entry
}

// outcome returns the entry for an attempt that ended in err.
func outcome(protocol, target string, err error) Entry {
	entry := Entry{Verdict: "allowed", Protocol: protocol, Target: target}
	if err != nil {
		entry.Verdict, entry.Detail = "failed", err.Error()
		if errors.As(err, new(denial)) {
			entry.Verdict = "denied"
		}
	}
	return entry
}

// add folds an entry into a recent one like it, so that a retry loop does not
// push everything else out.
func (l *netlog) add(entry Entry) {
	const recent, maxDetail = 16, 300
	// A detail may quote a server, and is shown on terminals.
	detail := []byte(entry.Detail[:min(len(entry.Detail), maxDetail)])
	for i, b := range detail {
		if b < ' ' || b > '~' {
			detail[i] = '?'
		}
	}
	entry.Detail = string(detail)

	l.mu.Lock()
	defer l.mu.Unlock()
	for i := max(0, len(l.entries)-recent); i < len(l.entries); i++ {
		old := l.entries[i]
		if old.Time, old.Count = entry.Time, entry.Count; old == entry {
			entry.Count = l.entries[i].Count
			l.entries = slices.Delete(l.entries, i, i+1)
			break
		}
	}
	entry.Time, entry.Count = time.Now(), entry.Count+1
	if len(l.entries) == maxLogEntries {
		l.entries = l.entries[1:]
	}
	l.entries = append(l.entries, entry)
}

// Log returns what was allowed and denied lately, oldest first.
func (n *Network) Log() []Entry {
	n.log.mu.Lock()
	defer n.log.mu.Unlock()
	return append([]Entry{}, n.log.entries...)
}
