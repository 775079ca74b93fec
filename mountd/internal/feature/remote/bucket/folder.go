package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

const (
	lockFile    = "lock"
	draftFolder = "drafts"
	lockTime    = time.Minute
	// A draft this old was left by a writer that died.
	draftLife = time.Hour
	// maxSwapped bounds what Swap reads to learn a version.
	maxSwapped = 16 << 20
)

// A folder is opened anew for each call, as it may be on a disk that comes and
// goes. No link in it leads a read or a write outside it.
type folder string

// Make makes the folder of an address that names one.
func Make(b Bucket) error {
	if dir, ok := b.(folder); ok {
		return os.MkdirAll(string(dir), 0o700)
	}
	return nil
}

func (f folder) in(use func(*os.Root) error) error {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return fs.Errorf(syscall.EHOSTUNREACH, "its folder cannot be opened (%s); is its disk mounted?", err.Error())
	}
	defer root.Close()
	if err = use(root); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fs.Errorf(syscall.ENOSPC, "it is full (%w); make room there, and try again", fs.Errno(err))
	}
	return err
}

// openPlain does not wait for a FIFO's writer.
func openPlain(root *os.Root, key string, flags int) (*os.File, int64, error) {
	file, err := root.OpenFile(key, flags|syscall.O_NONBLOCK, 0o666)
	if errors.Is(err, os.ErrNotExist) {
		return nil, 0, errMissing(key)
	}
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, 0, fs.Errorf(syscall.EIO, "%s is damaged: it is not a plain file", key)
	}
	return file, info.Size(), nil
}

func (f folder) Get(_ context.Context, key string, limit int64) (content []byte, version string, err error) {
	err = f.in(func(root *os.Root) error {
		file, size, err := openPlain(root, key, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		content, err = readAll(file, key, size, limit)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return content, fmt.Sprintf("%x", sha256.Sum256(content)), nil
}

func (f folder) GetRange(_ context.Context, key string, offset, length int64) (content []byte, err error) {
	err = f.in(func(root *os.Root) error {
		file, _, err := openPlain(root, key, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		content, err = readRange(file, key, offset, length)
		return err
	})
	return content, err
}

func (f folder) List(_ context.Context, name string) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, f.in(func(root *os.Root) error {
		return eachFile(root, name, func(info os.FileInfo) { sizes[info.Name()] = info.Size() })
	})
}

func eachFile(root *os.Root, name string, visit func(os.FileInfo)) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	for listed := 0; listed <= maxListed; {
		infos, err := dir.Readdir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, info := range infos {
			if listed++; info.Mode().IsRegular() {
				visit(info)
			}
		}
	}
	return errTooMany(name)
}

func (f folder) Put(_ context.Context, key string, content []byte) error {
	return f.in(func(root *os.Root) error { return replace(root, key, content) })
}

// replace leaves the modes to the umask, so that a team can share a folder.
func replace(root *os.Root, key string, content []byte) error {
	if err := errors.Join(makeFolder(root, draftFolder), makeFolder(root, path.Dir(key))); err != nil {
		return err
	}
	draft := path.Join(draftFolder, rand.Text())
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = root.Rename(draft, key)
	}
	if err != nil {
		_ = root.Remove(draft)
		return err
	}
	return syncFolder(root, path.Dir(key))
}

func makeFolder(root *os.Root, name string) error {
	if err := root.Mkdir(name, 0o777); errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncFolder(root, ".")
}

func syncFolder(root *os.Root, name string) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

func (f folder) Swap(ctx context.Context, key string, content []byte, version string) error {
	return f.in(func(root *os.Root) error {
		lock, _, err := openPlain(root, lockFile, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return err
		}
		defer lock.Close()
		if err := takeLock(ctx, lock); err != nil {
			return err
		}
		// Closing alone would leave the lock with a child that is between fork and exec.
		defer func() { _ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN) }()
		_, current, err := f.Get(ctx, key, maxSwapped)
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return err
		}
		if current != version {
			return errChanged(key)
		}
		removeOldDrafts(root)
		return replace(root, key, content)
	})
}

func takeLock(ctx context.Context, lock *os.File) error {
	for deadline := time.Now().Add(lockTime); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if err := cmp.Or(ctx.Err(), syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
	}
	return fs.Errorf(syscall.EBUSY, "another push has held its lock for %s; try again", lockTime)
}

func removeOldDrafts(root *os.Root) {
	_ = eachFile(root, draftFolder, func(info os.FileInfo) {
		// The folder may be one that its owner keeps other things in.
		ours := len(info.Name()) == len(rand.Text()) && info.Name() == strings.ToUpper(info.Name())
		if ours && time.Since(info.ModTime()) > draftLife {
			_ = root.Remove(path.Join(draftFolder, info.Name()))
		}
	})
}

func (f folder) Delete(_ context.Context, key string) error {
	return f.in(func(root *os.Root) error { return root.Remove(key) })
}
