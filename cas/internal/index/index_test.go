package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"harness/cas/internal/space"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func residentTableBytes(t *testing.T) (total int) {
	smaps, err := os.ReadFile("/proc/self/smaps")
	must(t, err)
	var inTable bool
	for line := range strings.Lines(string(smaps)) {
		if fields := strings.Fields(line); !strings.HasSuffix(fields[0], ":") {
			inTable = strings.HasSuffix(line, ".sst\n")
		} else if inTable && fields[0] == "Rss:" {
			kib, err := strconv.Atoi(fields[1])
			must(t, err)
			total += kib << 10
		}
	}
	return total
}

func TestALongScanVisitsEachKeyOnce(t *testing.T) {
	dir := t.TempDir()
	guard, err := space.Open(dir)
	must(t, err)
	db, err := Create(dir, guard)
	must(t, err)
	defer db.Close()
	const keys = keysPerTrim + BatchSize
	changes := []Change{{Key: []byte("a")}, {Key: []byte("z")}}
	for i := range uint32(keys) {
		changes = append(changes, Change{Key: binary.BigEndian.AppendUint32([]byte("k"), i)})
	}
	for batch := range slices.Chunk(changes, BatchSize) {
		must(t, db.Write(batch))
	}
	var next uint32
	must(t, db.View(func(snapshot Snapshot) error {
		return snapshot.Scan([]byte("k"), func(key, _ []byte) error {
			if next++; binary.BigEndian.Uint32(key) != next-1 {
				t.Fatalf("visit %d is of key %x", next, key)
			}
			return nil
		})
	}))
	if next != keys {
		t.Errorf("visited %d of %d keys", next, keys)
	}
}

func TestTablesDoNotStayResident(t *testing.T) {
	dir := t.TempDir()
	guard, err := space.Open(dir)
	must(t, err)
	db, err := Create(dir, guard)
	must(t, err)
	value := bytes.Repeat([]byte{7}, MaxValue)
	const keys = 40
	for i := range uint32(keys) {
		must(t, db.Write([]Change{{Key: binary.BigEndian.AppendUint32(nil, i), Value: value}}))
	}
	must(t, db.Close())
	db, err = Create(dir, guard)
	must(t, err)
	must(t, db.Compact()) // so that none runs under the measurement
	must(t, db.Verify())
	if resident := residentTableBytes(t); resident > residentBudget/2 {
		t.Errorf("%d bytes of tables are resident after reading them all", resident)
	}
	if got, _, err := db.Get(make([]byte, 4), nil); err != nil || !bytes.Equal(got, value) {
		t.Errorf("a value is lost after trimming: %v", err)
	}
	must(t, errors.Join(db.Close(), guard.Close()))
}

func FuzzParseMapping(f *testing.F) {
	f.Add("7f00-7f10 r--s 00000000 fe:00 12    /a b/000001.sst\n")
	f.Add("7f00-7f10 rw-p 00000000 00:00 0 \n")
	f.Fuzz(func(t *testing.T, line string) {
		if start, end, path := parseMapping(line); path != "" && (start >= end || path[0] != '/') {
			t.Fatalf("%q was read as %x-%x %q", line, start, end, path)
		}
	})
}
