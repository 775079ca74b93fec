package tree

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A process is one of the host's. Its start tells it from a later one of the same ID.
type process struct {
	id      int
	started string
}

// A lineage is a process and then its ancestors. It is empty for a client that
// can't be seen, such as one that speaks 9P.
type lineage []process

// lineageOf stops reading /proc where it meets a lineage that is known.
func lineageOf(id int, known lineage) (found lineage) {
	const longest = 64
	for id > 1 && len(found) < longest {
		// The name comes second, in parentheses, and may contain anything.
		const parentField, startField = 1, 19
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) <= startField {
			break
		}
		p := process{id, string(fields[startField])}
		if at := slices.Index(known, p); at >= 0 {
			return append(found, known[at:]...)
		}
		found = append(found, p)
		id, _ = strconv.Atoi(string(fields[parentField]))
	}
	return found
}

// kinship counts the steps from a reader up to the first process that it shares
// with a writer, among its first few. It reports false if they are two clients.
func (l lineage) kinship(writer lineage, few int) (steps int, ok bool) {
	for steps, p := range l[:few] {
		at := slices.Index(writer, p)
		if at < 0 {
			continue
		}
		// What starts a session for each command is one client. What keeps
		// several open, as a terminal program does, is not.
		apart := at > 0 && p.session() != l[0].session() && writer[at-1].session() > 0
		return steps, !apart
	}
	return 0, false
}

// session is -1 for a process that has ended.
func (p process) session() int {
	id, err := unix.Getsid(p.id)
	if err != nil {
		return -1
	}
	return id
}
