package mountd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/backup"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/token"
)

func (h Home) storeDir() string { return filepath.Join(h.Dir, "store") }

// openStore refuses a home that has lost anything that its daemon would clean up after.
func (h Home) openStore() (*cas.Store, error) {
	if err := sandbox.ExpectStore(h.Dir, h.storeDir()); err != nil {
		return nil, err
	}
	return cas.Open(h.storeDir())
}

// Repair makes a home that no daemon is using fit to open again, and says on out
// what it could not save. It deletes nothing of the user's: what is damaged, or
// no longer fits, is moved aside.
func Repair(ctx context.Context, home Home, out io.Writer) error {
	if _, err := os.Stat(home.Dir); err != nil {
		return fs.Errorf(fs.Errno(err), "there is no home to repair: %w; set HARNESS_HOME", err)
	}
	lock, err := (&daemon{Options: Options{Home: home, Yields: true}}).lockHome(ctx)
	if errors.Is(err, syscall.EBUSY) {
		return fs.Errorf(syscall.EBUSY, "%s is in use; run harness shutdown first", home.Dir)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := backup.CheckFinished(home.Dir); err != nil {
		return err
	}
	r := repair{home: home, out: out, aside: filepath.Join(home.Dir, "damaged-"+time.Now().UTC().Format("20060102-150405.000"))}
	return r.run(ctx)
}

type repair struct {
	home   Home
	out    io.Writer
	aside  string
	losses int
}

func (r *repair) run(ctx context.Context) error {
	missing := sandbox.ExpectStore(r.home.Dir, r.home.storeDir())
	if errors.Is(missing, sandbox.ErrNoStore) {
		return missing
	}
	offered, err := r.mendLists()
	if err != nil {
		return err
	}
	var review sandbox.Review
	repaired, err := cas.Repair(ctx, r.home.storeDir(), cas.RepairOptions{Offered: offered, Review: func(repaired cas.Repaired) (_ []string, err error) {
		repaired.Fault = cmp.Or(repaired.Fault, missing)
		review, err = r.review(repaired)
		return review.Unwanted, err
	}})
	if err != nil {
		return err
	}
	for _, dir := range []string{repaired.Aside, r.aside} {
		if _, err := os.Stat(dir); err == nil {
			fmt.Fprintf(r.out, "kept: %s has what was replaced; delete it when you are satisfied\n", dir)
		}
	}
	verdict := "nothing was lost"
	if r.losses > 0 || repaired.Doubtful {
		verdict = "the lines above say what was lost"
	}
	fmt.Fprintf(r.out, "rebuilt the index: sandboxes %d, commits %d; %s\n", review.Sandboxes, review.Commits, verdict)
	if len(repaired.Losses) > 0 {
		fmt.Fprintln(r.out, "what has lost data is kept, and check fails until you drop it and run gc, or store the same data again")
	}
	return atomicfile.Write(filepath.Join(r.home.Dir, repairedFile), fmt.Append(nil, r.losses))
}

// repairedFile holds the number of a repair's losses, until a daemon has put that in its trail.
const repairedFile = "repaired"

func tellOfRepair(host *sandbox.Host) {
	path := filepath.Join(host.Dir, repairedFile)
	if losses, err := os.ReadFile(path); err == nil {
		host.Tell(sandbox.Happening{Action: "repair", Facts: sandbox.Facts{"losses": string(losses)}})
		_ = os.Remove(path) // at worst it is told twice
	}
}

func (r *repair) review(repaired cas.Repaired) (sandbox.Review, error) {
	if repaired.Fault != nil {
		fmt.Fprintln(r.out, "found:", strings.TrimSuffix(repaired.Fault.Error(), "; run harness repair"))
	}
	if repaired.Doubtful {
		fmt.Fprintln(r.out, "doubt: no whole journal was left, so the newest changes may be lost too; compare each sandbox's log with what you expect")
	}
	review, err := sandbox.ReviewRepair(r.home.Dir, repaired)
	if err != nil {
		return review, err
	}
	for _, loss := range review.Losses {
		r.lose(loss)
	}
	for _, name := range review.Strays {
		if err := r.moveAside(name); err != nil {
			return review, err
		}
	}
	return review, review.MendFolders(r.home.Dir)
}

// mendLists moves aside the files, other than the store's, whose damage keeps a daemon from starting.
func (r *repair) mendLists() (offered func(cas.Object) bool, err error) {
	for _, list := range []struct {
		name, loss string
		read       func(path string) error
	}{
		{"tokens.json", "the API's tokens; make them again", func(path string) error { _, err := token.Open(path); return err }},
		{"secrets", "the secrets; set them again", func(path string) error { _, err := secret.Open(path); return err }},
		{"remotes.json", "the list of remotes; add them again", func(string) (err error) { offered, err = remote.Offered(r.home.Dir); return err }},
	} {
		path := filepath.Join(r.home.Dir, list.name)
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			continue
		}
		err := list.read(path)
		if err != nil && fs.Errno(err) == syscall.EIO {
			r.lose(fmt.Sprintf("%s is damaged, and held %s", path, list.loss))
			err = r.moveAside(list.name)
		}
		if err != nil {
			return nil, err
		}
	}
	return offered, nil
}

func (r *repair) lose(what string) {
	r.losses++
	fmt.Fprintln(r.out, "lost:", what)
}

func (r *repair) moveAside(name string) error {
	from, to := filepath.Join(r.home.Dir, name), filepath.Join(r.aside, name)
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	for dir := filepath.Dir(to); len(dir) >= len(r.home.Dir); dir = filepath.Dir(dir) {
		if err := atomicfile.SyncFolder(dir); err != nil {
			return err
		}
	}
	return atomicfile.SyncFolder(filepath.Dir(from))
}
