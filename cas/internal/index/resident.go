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
	keysPerTrim  = 1 << 19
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
		}
		// Compactions change the tables, and map them in, on their own.
		if size := d.tableBytes(); d.used.Swap(false) || size != trimmedBytes {
			d.trim()
			trimmedBytes = size
		}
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
	// An iterator holds the tables that were live both before and after it began.
	live := map[string]int{}
	count := func() {
		for _, t := range d.db.Tables() {
			live[table.NewFilename(t.ID, dir)]++
		}
	}
	txn := d.db.NewTransactionAt(1, false)
	defer txn.Discard()
	count()
	holder := txn.NewIterator(badger.IteratorOptions{})
	defer holder.Close()
	count()

	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		if start, end, path := parseMapping(line); live[path] == 2 {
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
