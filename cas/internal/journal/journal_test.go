package journal

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var testID = ID([]byte("sixteen bytes..."))

func drawChanges(t *rapid.T) []Change {
	var changes []Change
	for range rapid.IntRange(0, 4).Draw(t, "changes") {
		c := Change{Key: []byte(rapid.SampledFrom([]string{"a", "b", "ab"}).Draw(t, "key")), Delete: rapid.Bool().Draw(t, "delete")}
		if !c.Delete {
			// A value may hold what looks like a record, short of the ID.
			forged := Record{Version: 99, Changes: []Change{{Key: []byte("forged")}}}.encode(ID{1})
			c.Value = rapid.SampledFrom([][]byte{{}, []byte("value"), forged}).Draw(t, "value")
		}
		changes = append(changes, c)
	}
	return changes
}

func TestDamageTakesOnlyTheRecordsThatItTouches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var records []Record
		var sound []byte
		ends := []int{0}
		for version := range rapid.Uint64Range(1, 8).Draw(t, "records") {
			records = append(records, Record{Version: version + 1, Changes: drawChanges(t)})
			sound = append(sound, records[version].encode(testID)...)
			ends = append(ends, len(sound))
		}
		data, at := slices.Clone(sound), rapid.IntRange(0, len(sound)-1).Draw(t, "at")
		switch rapid.SampledFrom([]string{"cut", "flip", "zero", "none"}).Draw(t, "damage") {
		case "cut":
			data = data[:at]
		case "flip":
			data[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		case "zero":
			clear(data[at:rapid.IntRange(at, len(data)).Draw(t, "end")])
		}
		var want []Record
		var complete uint64
		for i, r := range records {
			if ends[i+1] <= len(data) && bytes.Equal(data[ends[i]:ends[i+1]], sound[ends[i]:ends[i+1]]) {
				if want = append(want, r); len(want) == i+1 {
					complete = r.Version
				}
			}
		}
		got := Parse(data, testID)
		if !reflect.DeepEqual(got.Records, want) || got.Complete != complete || got.Whole != (complete > 0 && ends[complete] == len(data)) {
			t.Fatalf("read %+v, want %+v, complete to %d", got, want, complete)
		}
	})
}

func TestAReplacedJournalCountsOnlyOnceAllOfItIsThere(t *testing.T) {
	path, state := filepath.Join(t.TempDir(), "journal"), State{}
	for i := range 3 * partChanges {
		state.Apply(7, Change{Key: []byte{'k', byte(i)}, Value: []byte{byte(i)}})
	}
	if err := Replace(path, testID, 7, state.Living()); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if c := Parse(data, ID{}); err != nil || !c.Whole || c.Complete != 7 || !reflect.DeepEqual(c.StateAt(7), state) {
		t.Fatalf("read %+v: %v", c, err)
	}
	if c := Parse(data[:bytes.LastIndex(data, testID[:])], ID{}); c.Whole || c.Complete != 0 || len(c.Records) != 2 {
		t.Fatalf("without its last record, read %+v", c)
	}
}

// The bytes are spelled out as docs/store.md gives them.
func TestTheEncodingIsStable(t *testing.T) {
	want := []byte("sixteen bytes..." + "\x00\x00\x00\x14" + "\x00\x00\x00\x00\x00\x00\x00\x05" + "\x01" +
		"\x00\x00\x00\x01a\x00\x00\x00\x02bc" + "\x00\x00\x00\x01d\xff\xff\xff\xff")
	got := Record{5, true, []Change{{Key: []byte("a"), Value: []byte("bc")}, {Key: []byte("d"), Delete: true}}}.encode(testID)
	if !bytes.HasPrefix(got, want) || len(got) != len(want)+sumSize || checksum([]byte("123456789")) != 0xe3069283 {
		t.Fatalf("the record is %q", got)
	}
}

func FuzzParse(f *testing.F) {
	record := Record{Version: 1, Changes: []Change{{Key: []byte("a"), Value: []byte("b")}, {Key: []byte("c"), Delete: true}}}.encode(testID)
	f.Add(record, record[headerSize:len(record)-sumSize])
	f.Add(slices.Concat(record[:30], record), []byte{})
	f.Fuzz(func(t *testing.T, data, changes []byte) {
		// No fuzzer finds a checksum, so one record is given the right one.
		summed := binary.BigEndian.AppendUint32(testID[:], uint32(len(changes)))
		summed = slices.Concat(summed, make([]byte, 9), changes)
		data = slices.Concat(data, binary.BigEndian.AppendUint32(summed, checksum(summed)))
		c := Parse(data, testID)
		for _, r := range c.Records {
			if !r.More && !bytes.Contains(data, r.encode(c.ID)) {
				t.Fatalf("%+v is not in the journal", r)
			}
		}
		c.StateAt(math.MaxUint64).Living()
	})
}
