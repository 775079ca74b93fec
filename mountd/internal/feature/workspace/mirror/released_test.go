package mirror

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"syscall"
	"testing"
)

// These are the types that the first release stored.
type (
	releasedStamp struct {
		Ino          uint64
		Mtime, Ctime int64
	}
	releasedRecord struct {
		Version struct {
			Mode uint32
			Size int64
			Sum  [32]byte
		}
		Host, Guest releasedStamp
	}
	releasedGeneration struct {
		ID, Parent string
		Changed    map[string]releasedRecord
	}
)

func TestSandboxOfTheFirstRelease(t *testing.T) {
	w := inRepository(t, listing{"f": text("abc"), "g": "1", ".gitignore": ".env\n"})
	w.put(listing{".env": "host"})
	b := w.box("b")
	sh(t, b.dir, "cp -a ../host/. .")
	b.commit()
	host, err := openHostFolder(w.host)
	check(t, err)
	defer host.close()
	records := func(names ...string) map[string]releasedRecord {
		all := map[string]releasedRecord{}
		for _, name := range names {
			v, err := host.version(t.Context(), name)
			check(t, err)
			all[name] = releasedRecord{Version: v, Host: releasedStamp{1, 2, 3}}
		}
		return all
	}
	generations := []releasedGeneration{{Changed: records("f", "g", ".gitignore", ".env", ".git", ".git/config")}}
	unchanged := records("g")["g"]
	// One sync, a checkout, and another sync, which left a mixture.
	w.put(listing{"g": "bad", "junk": "1"})
	generations = append(generations, releasedGeneration{"ONE", "", records("g", "junk")})
	w.put(listing{"good": "1"})
	generations = append(generations, releasedGeneration{"TWO", "", records("good")})
	generations[2].Changed["g"] = unchanged
	check(t, syscall.Setxattr(b.dir, markName, []byte("TWO "), 0))

	var stored bytes.Buffer
	packer := gzip.NewWriter(&stored)
	check(t, gob.NewEncoder(packer).Encode(struct {
		Format      int
		Generations []releasedGeneration
	}{1, generations}))
	check(t, packer.Close())

	b.Baseline = stored.Bytes()[:20]
	_, err = b.try(Options{})
	wantKind(t, err, syscall.EIO, "baseline")

	b.Baseline = stored.Bytes()
	b.put(listing{"good": "1", "f": text("Gbc"), ".env": "", ".git/config": "planted"})
	w.put(listing{"f": text("abU")})
	b.wantSync("M:f M:g D:junk <M:f")
	w.want(listing{"f": text("GbU"), "g": "1", "good": "1", ".gitignore": ".env\n", ".env": "host"})
	w.sh("git status")
}
