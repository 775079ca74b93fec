package mirror

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const victimVariable = "MIRROR_TEST_VICTIM"

// TestVictim is the process that other tests kill.
func TestVictim(t *testing.T) {
	top := os.Getenv(victimVariable)
	if top == "" {
		t.Skip("other tests start it")
	}
	b := worldAt(t, top).box("b")
	check(t, gob.NewDecoder(os.Stdin).Decode(&b.Pair))
	fmt.Println("ready")
	_, err := b.try(Options{Force: true})
	check(t, err)
}

// killSync runs a sync in another process, and kills it once wait has returned.
func (b *box) killSync(wait func()) {
	pair, input := b.Pair, &bytes.Buffer{}
	pair.Guest = nil
	check(b.t, gob.NewEncoder(input).Encode(pair))
	cmd := exec.Command(os.Args[0], "-test.run=^TestVictim$")
	cmd.Env, cmd.Stdin = append(os.Environ(), victimVariable+"="+b.top), input
	output, err := cmd.StdoutPipe()
	check(b.t, err)
	check(b.t, cmd.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	check(b.t, err)
	wait()
	_ = cmd.Process.Kill()
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() > 0 {
		b.t.Fatalf("the sync failed before it was killed")
	}
}

func TestKilledSyncLeavesNoLitterAndNoConflict(t *testing.T) {
	files := func(content string) listing {
		all := listing{}
		for i := range 200 {
			all[fmt.Sprintf("f%03d", i)] = content
		}
		return all
	}
	for _, inbound := range []bool{false, true} {
		w := newWorld(t, files("first"))
		b := w.create("b")
		from, to := b.dir, w.host
		if inbound {
			from, to = to, from
		}
		files("second").put(t, from)
		b.killSync(func() {
			for until := time.Now().Add(time.Minute); time.Now().Before(until); {
				if now, _ := os.ReadFile(to + "/f020"); string(now) == "second" {
					return
				}
			}
		})
		check(t, w.ledgers.Sweep(t.Context(), time.Now(), nil)) // as the next daemon does first
		if left := list(t, w.host); len(left) != 200 {
			t.Errorf("the host has %d files", len(left))
		}
		files("third").put(t, from)
		if did := summary(b.sync(Options{Force: true})); strings.Contains(did, "!") {
			t.Errorf("the next sync did %s", did)
		}
		w.want(files("third"))
		b.want(files("third"))
		if !inbound {
			w.wantUndo(Undo{}, "M:"+strings.Join(strings.Fields(sh(t, w.host, "ls")), " M:"))
			_, err := w.undo(Undo{})
			check(t, err)
			w.want(files("first"))
		}
	}
}
