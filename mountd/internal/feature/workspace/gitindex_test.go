package workspace

import (
	"os"
	"os/exec"
	"testing"
)

func git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=ann", "-c", "user.email=ann@example.test"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestGitOnBothSides(t *testing.T) {
	for _, format := range []string{"2", "4"} {
		p := newPair(t, listing{"src/a": "1", "src/b": "1"})
		git(t, p.host, "init")
		git(t, p.host, "add", ".")
		git(t, p.host, "update-index", "--index-version", format)
		git(t, p.host, "commit", "-m", "first")
		p.copy()
		git(t, p.guest, "status")
		p.wantSync("")
		for _, text := range []string{"2", "3"} {
			set(t, p.guest, "src/a", text)
			git(t, p.guest, "commit", "-am", text)
			if conflicts := p.sync().Conflicts; conflicts != nil {
				t.Fatalf("conflicts: %q", conflicts)
			}
			if status := git(t, p.host, "status", "--short"); status != "" {
				t.Fatalf("the host's status is:\n%s", status)
			}
		}
		git(t, p.host, "rm", "--cached", "src/a")
		git(t, p.guest, "rm", "--cached", "src/b")
		p.wantSync("!.git/index")
	}
}

func FuzzStagedSum(f *testing.F) {
	dir := f.TempDir()
	set(f, dir, "a", "1")
	git(f, dir, "init")
	git(f, dir, "add", "--intent-to-add", "a")
	for _, format := range []string{"3", "4"} {
		git(f, dir, "update-index", "--index-version", format)
		index, err := os.ReadFile(dir + "/.git/index")
		check(f, err)
		f.Add(index[:len(index)-20])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		// A checksum of zeros is what git writes under index.skipHash.
		index := append(body[:len(body):len(body)], make([]byte, 20)...)
		before, ok := stagedSum(index)
		if !ok || string(index[8:12]) == "\x00\x00\x00\x00" {
			return
		}
		index[12]++
		if after, _ := stagedSum(index); after != before {
			t.Error("an entry's time changes the sum")
		}
		index[12+objectAt]++
		if after, _ := stagedSum(index); after == before {
			t.Error("an entry's object does not change the sum")
		}
	})
}
