package egress

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"harness/fs"
	"harness/fs/atomicfile"
)

// A nameTable gives names their synthetic addresses, in 240.0.0.0/5. All
// guests of a home share it, so an address that a guest remembers means the
// same in its forks and commits. An address is a keyed hash of its name: one
// that was forgotten is refused until the name is looked up again, and no guest
// can guess what another has looked up.
//
// The file is the key on a line, then a line "ADDRESS NAME" for each entry. It
// is a cache: new lines are not synced, and damaged ones are skipped.
type nameTable struct {
	path     string
	capacity int
	key      string

	mu    sync.Mutex
	names *simplelru.LRU[netip.Addr, string]
	file  *os.File // nil if there is none
	lines int
}

func synthetic(addr netip.Addr) bool { return addr.Is4() && addr.As4()[0]&0xf8 == 240 }

func openNames(path string, capacity int) (*nameTable, error) {
	names, err := simplelru.NewLRU[netip.Addr, string](capacity, nil)
	if err != nil {
		return nil, err
	}
	table := &nameTable{path: path, capacity: capacity, key: rand.Text(), names: names}
	if path == "" {
		return table, nil
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fs.Errorf(fs.Errno(err), "cannot read the guests' DNS names: %w", err)
	}
	key, entries, _ := strings.Cut(string(text), "\n")
	if len(key) == len(table.key) {
		table.key = key
	}
	for line := range strings.Lines(entries) {
		line, whole := strings.CutSuffix(line, "\n")
		address, name, _ := strings.Cut(line, " ")
		if addr, err := netip.ParseAddr(address); err == nil && whole && synthetic(addr) && validName(name) {
			names.Add(addr, name)
		}
	}
	// A daemon must start on a full disk, where its job is to free space.
	_ = table.rewrite()
	return table, nil
}

// address returns the address of a valid name, and remembers it.
func (t *nameTable) address(name string) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	for attempt := 0; ; attempt++ {
		mac := hmac.New(sha256.New, []byte(t.key))
		fmt.Fprintf(mac, "%d %s", attempt, name)
		sum := mac.Sum(nil)
		addr := netip.AddrFrom4([4]byte{240 | sum[0]&7, sum[1], sum[2], sum[3]})
		holder, taken := t.names.Get(addr)
		if !taken {
			t.names.Add(addr, name)
			t.record(addr, name)
		}
		if !taken || holder == name {
			return addr
		}
	}
}

func (t *nameTable) name(addr netip.Addr) (string, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.names.Get(addr)
}

// record goes on without the file if it cannot be written, and tries it again
// only now and then.
func (t *nameTable) record(addr netip.Addr, name string) {
	t.lines++
	switch {
	case t.path == "":
	case t.lines > 2*t.capacity || t.file == nil && t.lines%64 == 0:
		_ = t.rewrite()
	case t.file != nil:
		if _, err := fmt.Fprintln(t.file, addr, name); err != nil {
			_ = t.closeFile()
		}
	}
}

func (t *nameTable) rewrite() error {
	_ = t.closeFile()
	t.lines = t.names.Len()
	text := []byte(t.key + "\n")
	for _, addr := range t.names.Keys() {
		name, _ := t.names.Peek(addr)
		text = fmt.Appendln(text, addr, name)
	}
	err := atomicfile.Write(t.path, text)
	if err == nil {
		t.file, err = os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	return err
}

func (t *nameTable) closeFile() error {
	file := t.file
	if t.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

func (t *nameTable) close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.path = ""
	return t.closeFile()
}
