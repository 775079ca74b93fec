package index

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"golang.org/x/sys/unix"
)

const (
	// Tables up to this size in all may stay mapped in.
	residentBudget = 32 << 20

	trimInterval = 200 * time.Millisecond
	keysPerTrim  = 1 << 17
	// The kernel maps 64 KiB around each page that a lookup touches.
	getsPerTrim = 2048
)

// trimWhenUsed runs until Close.
func (d *DB) trimWhenUsed() {
	ticker := time.NewTicker(trimInterval)
	defer ticker.Stop()
	var trimmedBytes int64
	for {
		select {
		case <-d.closing:
			return
		case <-ticker.C:
		case <-d.trimDue:
		}
		// Compactions change the tables, and map them in, on their own.
		if size := d.tableBytes(); d.used.Swap(false) || size != trimmedBytes {
			d.trim()
			trimmedBytes = size
		}
	}
}

func (d *DB) countGet() {
	if d.gets.Add(1)%getsPerTrim == 0 {
		select {
		case d.trimDue <- struct{}{}:
		default:
		}
	}
}

// holdTables returns the paths of tables that stay as they are until release.
// It leaves out those that a compaction is making or deleting at this moment.
func (d *DB) holdTables(dir string) (paths map[string]bool, release func()) {
	before := map[uint64]bool{}
	for _, t := range d.db.Tables() {
		before[t.ID] = true
	}
	// An iterator holds the tables that were live both before and after it began.
	txn := d.db.NewTransactionAt(1, false)
	holder := txn.NewIterator(badger.IteratorOptions{})
	paths = map[string]bool{}
	for _, t := range d.db.Tables() {
		if before[t.ID] {
			paths[table.NewFilename(t.ID, dir)] = true
		}
	}
	return paths, func() {
		holder.Close()
		txn.Discard()
	}
}

// trim takes Badger's tables out of the process's resident set, which would
// otherwise grow with the store. Their pages stay in the kernel's cache. Since
// nothing depends on it, it gives up quietly.
func (d *DB) trim() {
	dir, err := filepath.EvalSymlinks(d.dir)
	if err != nil || d.tableBytes() <= residentBudget {
		return
	}
	// An address is safe to advise on only while its table cannot be unmapped.
	held, release := d.holdTables(dir)
	defer release()
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		if start, end, path := parseMapping(line); held[path] {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}

// parseMapping reads a line of /proc/self/maps. The path is empty if there is none.
func parseMapping(line string) (start, end uintptr, path string) {
	addresses, _, _ := strings.Cut(line, " ")
	low, high, _ := strings.Cut(addresses, "-")
	from, fromErr := strconv.ParseUint(low, 16, 64)
	to, toErr := strconv.ParseUint(high, 16, 64)
	slash := strings.IndexByte(line, '/')
	if fromErr != nil || toErr != nil || to <= from || slash < 0 {
		return 0, 0, ""
	}
	return uintptr(from), uintptr(to), strings.TrimSuffix(line[slash:], "\n")
}
