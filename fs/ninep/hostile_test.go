package ninep

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// liar returns a client of a server that answers with lie, or plausibly where
// that returns nil. An empty message is no answer at all.
func liar(t *testing.T, lie func(request wire.Message) wire.Message) *Client {
	near, far := net.Pipe()
	go func() {
		for {
			request, err := wire.Read(far, wire.MaxSize, nil)
			if err != nil {
				return
			}
			reply := lie(request)
			if reply == nil {
				reply = plausible(request)
			}
			if len(reply) >= wire.HeaderSize && reply.Size() == 0 {
				reply.Seal(request.Tag())
			}
			if len(reply) > 0 {
				_, _ = far.Write(reply) // a failure shows at the next read
			}
		}
	}()
	return connect(t, near)
}

func replyTo(t wire.Type) wire.Message { return wire.New(t.Reply()) }

func withQID(m wire.Message) wire.Message { return m.U8(0).U32(0).U64(7) }

func walked(mode uint32, size uint64, names uint16) wire.Message {
	m := replyTo(wire.Twalkgetattr).U64(wire.BasicAttrs).U32(mode).U32(0).U32(0).U64(1).U64(0).U64(size)
	m = append(m, make([]byte, 12*8)...).U16(names)
	for range names {
		m = withQID(m)
	}
	return m
}

// plausible serves a root folder in which every name is a file.
func plausible(request wire.Message) wire.Message {
	switch body := request.Body(); request.Type() {
	case wire.Tversion:
		return replyTo(wire.Tversion).U32(wire.MaxSize).Text(wire.ExtendedVersion)
	case wire.Twalkgetattr:
		if _, names := body.U64(), body.U16(); names > 0 {
			return walked(syscall.S_IFREG, 0, names)
		}
		return walked(syscall.S_IFDIR, 0, 0)
	default:
		return withQID(replyTo(request.Type())).U32(0)
	}
}

func always(kind wire.Type, reply wire.Message) func(wire.Message) wire.Message {
	return func(request wire.Message) wire.Message {
		if request.Type() == kind {
			return slices.Clone(reply)
		}
		return nil
	}
}

func page(names ...string) wire.Message {
	var records wire.Message
	for i, name := range names {
		records = withQID(records).U64(uint64(i + 1)).U8(syscall.DT_REG).Text(name)
	}
	return replyTo(wire.Treaddir).Data(records)
}

// useEverything makes each kind of call that has something to decode.
func useEverything(ctx context.Context, root Tree) error {
	file := root.at("file")
	_, statErr := root.Stat(ctx)
	_, listErr := root.List(ctx)
	_, linkErr := file.Readlink(ctx)
	_, xattrErr := file.ListXattrs(ctx)
	_, capacityErr := root.StatFS(ctx)
	opened, err := file.Open(ctx, syscall.O_RDWR)
	if err == nil {
		_, readErr := opened.Read(ctx, make([]byte, 4), 0)
		_, writeErr := opened.(*handle).Write(ctx, []byte("data"), 0)
		_, attrErr := opened.(*handle).Stat(ctx)
		err = errors.Join(readErr, writeErr, attrErr, opened.Close())
	}
	return errors.Join(statErr, listErr, linkErr, xattrErr, capacityErr, err)
}

func TestLiesAreRefused(t *testing.T) {
	ctx := t.Context()
	stat := func(root Tree) error { _, err := root.at("file").Stat(ctx); return err }
	statRoot := func(root Tree) error { _, err := root.Stat(ctx); return err }
	list := func(root Tree) error { _, err := root.List(ctx); return err }
	readlink := func(root Tree) error { _, err := root.at("link").Readlink(ctx); return err }
	xattr := func(root Tree) error { _, err := root.GetXattr(ctx, "user.x"); return err }
	read := func(root Tree) error {
		_, err := mustOpen(t, root.at("file"), syscall.O_RDONLY).Read(ctx, make([]byte, 4), 0)
		return err
	}
	write := func(root Tree) error {
		_, err := mustOpen(t, root.at("file"), syscall.O_WRONLY).Write(ctx, make([]byte, 4), 0)
		return err
	}
	fullPage := page(slices.Repeat([]string{strings.Repeat("n", 255)}, 1<<20/wire.MaxEntrySize)...)
	for _, c := range []struct {
		name  string
		to    wire.Type
		reply wire.Message
		call  func(Tree) error
		want  syscall.Errno
	}{
		{"a huge message", wire.Twalkgetattr, wire.Message{}.U32(1 << 31).U8(0).U16(0), stat, syscall.EPROTO},
		{"a tiny message", wire.Twalkgetattr, wire.Message{}.U32(3).U8(0).U16(0), stat, syscall.EPROTO},
		{"an unknown tag", wire.Twalkgetattr, walked(syscall.S_IFREG, 0, 1).Seal(999), stat, syscall.EPROTO},
		{"the wrong reply", wire.Twalkgetattr, replyTo(wire.Tclunk), stat, syscall.EPROTO},
		{"an empty reply", wire.Twalkgetattr, replyTo(wire.Twalkgetattr), stat, syscall.EPROTO},
		{"half a walk", wire.Twalkgetattr, walked(syscall.S_IFREG, 0, 0), stat, syscall.EPROTO},
		{"no type", wire.Twalkgetattr, walked(0o644, 0, 1), stat, syscall.EPROTO},
		{"a negative size", wire.Twalkgetattr, walked(syscall.S_IFREG, 1<<63, 1), stat, syscall.EPROTO},
		{"a link as root", wire.Twalkgetattr, walked(syscall.S_IFLNK, 0, 0), statRoot, syscall.EPROTO},
		{"error 0", wire.Twalkgetattr, wire.New(wire.Rlerror).U32(0), stat, syscall.EIO},
		{"EINTR", wire.Twalkgetattr, wire.New(wire.Rlerror).U32(uint32(syscall.EINTR)), stat, syscall.EIO},
		{"ERESTARTSYS", wire.Twalkgetattr, wire.New(wire.Rlerror).U32(512), stat, syscall.EIO},
		{"ENOSYS", wire.Twalkgetattr, wire.Error(syscall.ENOSYS), stat, syscall.EOPNOTSUPP},
		{"an endless listing", wire.Treaddir, fullPage, list, syscall.EOVERFLOW},
		{"a torn listing", wire.Treaddir, replyTo(wire.Treaddir).Data([]byte("torn")), list, syscall.EPROTO},
		{"an empty target", wire.Treadlink, replyTo(wire.Treadlink).Text(""), readlink, syscall.EPROTO},
		{"a NUL in a target", wire.Treadlink, replyTo(wire.Treadlink).Text("a\x00b"), readlink, syscall.EPROTO},
		{"a long target", wire.Treadlink, replyTo(wire.Treadlink).Text(strings.Repeat("t", 5000)), readlink, syscall.EPROTO},
		{"a huge xattr", wire.Txattrwalk, replyTo(wire.Txattrwalk).U64(1 << 40), xattr, syscall.E2BIG},
		{"a long read", wire.Tread, replyTo(wire.Tread).Data(make([]byte, 5)), read, syscall.EPROTO},
		{"missing data", wire.Tread, replyTo(wire.Tread).U32(4), read, syscall.EPROTO},
		{"a long write", wire.Twrite, replyTo(wire.Twrite).U32(5), write, syscall.EPROTO},
		{"no progress", wire.Twrite, replyTo(wire.Twrite).U32(0), write, syscall.EPROTO},
	} {
		wantKind(t, c.name, c.call(Root(fixed(liar(t, always(c.to, c.reply))))), c.want)
	}
}

func TestBadNamesAreDropped(t *testing.T) {
	c := liar(t, always(wire.Treaddir, page("", ".", "..", "a/b", "good", "a\x00", "good", strings.Repeat("n", 256))))
	entries, err := Root(fixed(c)).List(t.Context())
	if want := []fs.Entry{{Name: "good", Type: syscall.S_IFREG, Ino: 7}}; err != nil || !slices.Equal(entries, want) {
		t.Errorf("listed %v, %v", entries, err)
	}
}

func TestASilentServerCostsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var silent atomic.Bool
		c := liar(t, func(wire.Message) wire.Message {
			if silent.Load() {
				return wire.Message{}
			}
			return nil
		})
		silent.Store(true)
		start, results := time.Now(), make(chan error)
		for range 2 * maxCalls {
			go func() { _, err := Root(fixed(c)).Stat(t.Context()); results <- err }()
		}
		for range 2 * maxCalls {
			wantKind(t, "stat", <-results, syscall.ETIMEDOUT)
		}
		if waited := time.Since(start); waited != callLimit {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestAnAbandonedFidRestsUntilItsFlushIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fids []uint32
		c := liar(t, func(request wire.Message) wire.Message {
			if body := request.Body(); request.Type() == wire.Twalkgetattr {
				body.U32()
				fids = append(fids, body.U32())
			}
			if len(fids) == 1 {
				return wire.Message{}
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Root(fixed(c)).Stat(ctx)
		wantKind(t, "the first call", fs.Errno(err), syscall.ETIMEDOUT)
		synctest.Wait()
		_, err = Root(fixed(c)).Stat(t.Context())
		check(t, err)
		if fids[0] == fids[1] {
			t.Errorf("fid %d was used again while the server might still bind it", fids[0])
		}
	})
}

func FuzzClient(f *testing.F) {
	f.Add(uint8(wire.Twalkgetattr), []byte(walked(syscall.S_IFREG, 1, 1)[wire.HeaderSize:]))
	f.Add(uint8(wire.Treaddir), []byte(page("a", "..")[wire.HeaderSize:]))
	for _, kind := range []wire.Type{wire.Tread, wire.Twrite, wire.Treadlink, wire.Txattrwalk, wire.Tgetattr, wire.Tstatfs} {
		f.Add(uint8(kind), []byte{2, 0, 0, 0, 0, 0, 0, 0})
	}
	f.Fuzz(func(t *testing.T, kind uint8, body []byte) {
		if wire.Type(kind) == wire.Tversion || wire.Type(kind) == wire.Tattach {
			return
		}
		c := liar(t, always(wire.Type(kind), append(replyTo(wire.Type(kind)), body...)))
		if err := useEverything(t.Context(), Root(fixed(c))); errors.Is(err, syscall.ETIMEDOUT) {
			t.Errorf("a call hung: %v", err)
		}
	})
}
