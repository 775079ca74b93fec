package templates

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/e2b/call"
)

const (
	uploadPath = "/template-files/"
	uploadLife = time.Hour // from its last use
	maxUploads = 1024
	// largestShare is how many uploads of the largest size there is room for.
	largestShare = 4
)

// uploads holds the archives that COPY steps will need, in scratch files.
type uploads struct {
	dir  string
	room int64

	mu    sync.Mutex
	kept  []*upload        // the one used last is at the end
	taken int64            // by those, and by the ones that are arriving
	byKey map[string]int64 // the same
}

// An upload is known only to its key, as nothing can check the hash that the SDK gives.
type upload struct {
	key, hash string
	path      string
	takes     int64 // of the room
	expiry    *time.Timer
}

func newUploads(config call.Config) *uploads {
	return &uploads{dir: config.Host.ScratchDir(), room: config.Upload, byKey: map[string]int64{}}
}

var hashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func checkHash(hash string) error {
	if !hashPattern.MatchString(hash) {
		return fs.Errorf(syscall.EINVAL, "%.80q is no hash of files; give a SHA-256 in hexadecimal", hash)
	}
	return nil
}

// use returns nil if there is no such upload. The caller holds mu.
func (u *uploads) use(key, hash string) *upload {
	at := slices.IndexFunc(u.kept, func(up *upload) bool { return up.key == key && up.hash == hash })
	if at < 0 {
		return nil
	}
	up := u.kept[at]
	up.expiry.Reset(uploadLife)
	u.kept = append(slices.Delete(u.kept, at, at+1), up)
	return up
}

// drop does not disturb a build that has opened the file. The caller holds mu.
func (u *uploads) drop(up *upload) {
	if at := slices.Index(u.kept, up); at >= 0 {
		up.expiry.Stop()
		u.kept = slices.Delete(u.kept, at, at+1)
		u.discard(up)
	}
}

// discard is for one that is not kept. The caller holds mu.
func (u *uploads) discard(up *upload) {
	u.charge(up, -up.takes)
	_ = os.Remove(up.path) // the next daemon clears the folder
}

func (u *uploads) charge(up *upload, size int64) {
	up.takes += size
	u.taken += size
	u.byKey[up.key] += size
}

func (u *uploads) describe(c *call.Call) error {
	hash := c.R.PathValue("hash")
	if err := checkHash(hash); err != nil {
		return err
	}
	u.mu.Lock()
	present := u.use(c.Key.ID, hash) != nil
	u.mu.Unlock()
	return c.Send(http.StatusCreated, map[string]any{"present": present, "url": c.SignedURL(http.MethodPut, uploadPath+hash, uploadLife)})
}

func (u *uploads) receive(c *call.Call) error {
	up, largest := &upload{key: c.Key.ID, hash: c.R.PathValue("hash")}, u.room/largestShare
	if c.R.ContentLength > largest {
		return &http.MaxBytesError{Limit: largest}
	}
	if err := errors.Join(checkHash(up.hash), c.Host.Store.Room()); err != nil {
		return err
	}
	err := u.fill(up, http.MaxBytesReader(c.W, c.R.Body, largest))
	u.mu.Lock()
	if err == nil {
		u.keep(up)
	} else {
		u.discard(up)
	}
	u.mu.Unlock()
	if err != nil {
		return err
	}
	return c.Send(http.StatusOK, nil)
}

// grow makes room for an upload that has reached a size. The key that takes the
// most gives way, with what it used longest ago, so no key crowds out another's.
func (u *uploads) grow(up *upload, size int64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.charge(up, max(size, u.room/maxUploads)-up.takes)
	for u.taken > u.room {
		var first *upload
		if len(u.kept) > 0 {
			first = slices.MaxFunc(u.kept, func(a, b *upload) int { return cmp.Compare(u.byKey[a.key], u.byKey[b.key]) })
		}
		if first == nil || u.byKey[first.key] < u.byKey[up.key] {
			u.charge(up, -up.takes)
			return call.WithStatus(http.StatusTooManyRequests,
				fs.Errorf(syscall.EAGAIN, "other uploads are taking all %s of their room; try again when they are done", sandbox.FormatSize(u.room)))
		}
		u.drop(first)
	}
	return nil
}

// keep takes the place of an older upload of the hash. The caller holds mu.
func (u *uploads) keep(up *upload) {
	u.drop(u.use(up.key, up.hash))
	up.expiry = time.AfterFunc(uploadLife, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.drop(up)
	})
	u.kept = append(u.kept, up)
}

// fill takes room as the bytes arrive, so a length that is only promised drops nothing.
func (u *uploads) fill(up *upload, body io.Reader) error {
	if err := u.grow(up, 0); err != nil {
		return err
	}
	file, err := os.CreateTemp(u.dir, "upload")
	if err != nil {
		return err
	}
	up.path = file.Name()
	const piece = 1 << 20
	for size, n := int64(0), int64(piece); err == nil && n == piece; {
		if n, err = io.Copy(file, io.LimitReader(body, piece)); err == nil {
			size += n
			err = u.grow(up, size)
		}
	}
	return errors.Join(err, file.Close())
}

// open returns the files of a key's uploads.
func (u *uploads) open(key string, hashes []string) (archives, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	opened := archives{}
	for _, hash := range hashes {
		up := u.use(key, hash)
		if up == nil {
			opened.close()
			return nil, fs.Errorf(syscall.ENOENT, "the files of a COPY, with the hash %s, were not uploaded or have made way for others: all uploads together may have %s",
				hash, sandbox.FormatSize(u.room))
		}
		file, err := os.Open(up.path)
		if err != nil {
			opened.close()
			return nil, err
		}
		opened[hash] = file
	}
	return opened, nil
}
