package sandbox_test

import (
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/job"
)

func TestAProcessKeepsItsPIDAndItsInputOverARestart(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	before, err := env.Create("box").Run(nil, job.Options{Args: []string{"cat"}, Streamed: true, Process: &job.Process{Tag: "mine"}}, nil)
	env.Must(err)
	env.Must(before.AwaitStart(t.Context()))
	env.Restart()
	box, err := env.Host.Get("box")
	env.Must(err)
	j, err := box.Jobs().Get(before.Name())
	env.Must(err)
	if j.PID() == 0 || j.PID() != before.PID() || j.Process().Tag != "mine" {
		t.Errorf("process %d came back as %d, %+v", before.PID(), j.PID(), j.Process())
	}
	env.Must(box.Wake(t.Context()))
	env.Must(j.Feed(t.Context(), []byte("typed")))
	env.Must(box.Jobs().EndInput(t.Context(), j))
	status, err := j.Wait(t.Context())
	if err != nil || status.ExitCode() != 0 || j.Stdout.Printed() != 5 {
		t.Errorf("it printed %d bytes, and ended with %v, %v", j.Stdout.Printed(), status, err)
	}
}
