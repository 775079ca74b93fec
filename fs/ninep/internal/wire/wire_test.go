package wire

import (
	"bytes"
	"reflect"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/fs"
)

func TestAChangeSurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		instant := rapid.Custom(func(t *rapid.T) time.Time {
			return time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns"))
		})
		want := fs.Change{
			Perm:  rapid.Ptr(rapid.Uint32Range(0, 0o7777), true).Draw(t, "perm"),
			UID:   rapid.Ptr(rapid.Uint32(), true).Draw(t, "uid"),
			GID:   rapid.Ptr(rapid.Uint32(), true).Draw(t, "gid"),
			Size:  rapid.Ptr(rapid.Int64Min(0), true).Draw(t, "size"),
			Atime: rapid.Ptr(instant, true).Draw(t, "atime"),
			Mtime: rapid.Ptr(instant, true).Draw(t, "mtime"),
		}
		m, err := Read(bytes.NewReader(New(Tsetattr).Change(want).Seal(3)), MinSize, nil)
		if err != nil || m.Type() != Tsetattr || m.Tag() != 3 {
			t.Fatalf("read %v, %v", m, err)
		}
		if got := m.Body().Change(time.Time{}); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestATimeThatIsNotGivenIsNow(t *testing.T) {
	now := time.Unix(5, 6)
	m := append(New(Tsetattr).U32(setMtime), make([]byte, 52)...)
	if got := m.Body().Change(now); !reflect.DeepEqual(got, fs.Change{Mtime: &now}) {
		t.Errorf("got %+v", got)
	}
}

func FuzzDecoder(f *testing.F) {
	entry := Message{}.U8(0).U32(0).U64(1).U64(1).U8(syscall.DT_DIR).Text("name")
	f.Add([]byte(New(Treaddir.Reply()).Data(entry).Seal(0)))
	f.Add([]byte(append(New(Tgetattr.Reply()), bytes.Repeat([]byte{0x41}, 160)...).Seal(0)))
	f.Fuzz(func(t *testing.T, input []byte) {
		m, err := Read(bytes.NewReader(input), MinSize, nil)
		if err != nil {
			return
		}
		for _, entry := range m.Body().Page().Entries {
			if !fs.ValidName(entry.Name) || !knownType(entry.Type) {
				t.Errorf("let %+v through", entry)
			}
		}
		for _, take := range []func(*Decoder) fs.Attr{(*Decoder).Attr, func(d *Decoder) fs.Attr { return d.WalkedAttr(1) }} {
			body := m.Body()
			if attr := take(body); body.Err() == nil && (attr.Size < 0 || attr.Blocks < 0 || attr.Jail || !knownType(attr.Mode)) {
				t.Errorf("let %+v through", attr)
			}
		}
		if errno := m.Body().Errno(); errno == 0 || errno == syscall.EINTR || errno == syscall.ENOSYS {
			t.Errorf("let error %d through", errno)
		}
	})
}
