package cas

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

const victimVariable = "CAS_TEST_VICTIM"

func numberedContent(n uint64) []byte {
	return append(noise(n/4, 40*ChunkSize), noise(n<<32, 40*ChunkSize)...)
}

// storedNumber returns the number of the last commit, having checked its content.
func storedNumber(t *testing.T, s *Store) uint64 {
	repos, err := s.storedRepos()
	if must(t, err); len(repos) == 0 {
		return 0
	}
	n, err := strconv.ParseUint(string(repos[0].State), 10, 64)
	must(t, err)
	wantContent(t, s, repos[0].trees[0], numberedContent(n))
	return n
}

// commitUntilKilled prints the number of each commit once it is acknowledged.
func commitUntilKilled(t *testing.T, dir string) {
	s := openStore(t, dir)
	go func() {
		for {
			if _, err := s.GC(t.Context()); err != nil {
				panic(err)
			}
		}
	}()
	for n := storedNumber(t, s) + 1; ; n++ {
		change(t, s, func(tx *Tx) {
			tx.SetState("a", fmt.Append(nil, n), []Root{writeBytes(t, tx, numberedContent(n))})
		})
		fmt.Println(n)
	}
}

func TestKilledAmidCommitsAndGC(t *testing.T) {
	if dir := os.Getenv(victimVariable); dir != "" {
		commitUntilKilled(t, dir)
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(9, 9))
	for range 10 {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.Stderr = append(os.Environ(), victimVariable+"="+dir), &stderr
		stdout, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		var acknowledged uint64
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if acknowledged == 0 {
				time.AfterFunc(time.Duration(random.IntN(100))*time.Millisecond, func() { _ = cmd.Process.Kill() })
			}
			acknowledged, err = strconv.ParseUint(lines.Text(), 10, 64)
			must(t, err)
		}
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("the victim ended by itself: %v\n%s", err, &stderr)
		}
		s := openStore(t, dir)
		if n := storedNumber(t, s); n < acknowledged {
			t.Fatalf("commit %d was acknowledged, and the store has %d", acknowledged, n)
		}
		wantSound(t, s)
		must(t, s.Close())
	}
}
