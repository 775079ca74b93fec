package ops_test

import (
	"syscall"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
)

// The host keeps a job's result after the guest has lost all trace of it.
func TestAGuestLearnsNothingOfItsOwnersJobs(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	box := env.Create("box")
	owner, guest := as(t, env, ops.Owner()), as(t, env, ops.Guest(box.ID()))
	result := ask(owner, ops.Exec{On: on("box"), Exec: wire.Exec{Command: wire.Command{Script: "echo the answers"}}})
	ask(owner, ops.Checkout{On: on("box"), Checkout: wire.Checkout{Target: "HEAD", Force: true}})

	job := ops.OnJob{On: on("box"), Job: result.Job}
	owner.gets(0, ops.JobOutput{OnJob: job})
	for _, request := range []ops.Request{
		ops.JobOutput{OnJob: job}, ops.Jobs{On: on("box")}, ops.Job{OnJob: job}, ops.WaitJob{OnJob: job}, ops.KillJob{OnJob: job},
	} {
		guest.gets(syscall.EPERM, request)
	}
}
