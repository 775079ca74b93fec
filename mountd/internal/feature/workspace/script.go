package workspace

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
)

// runScript runs a job to its end. If that fails, the error has the end of its output.
func runScript(ctx context.Context, s *sandbox.Sandbox, what, dir, script string, env ...string) error {
	j, err := s.Run(map[job.Input][]byte{job.Cmd: []byte(script), job.Dir: []byte(dir)}, job.Options{Exec: true, Env: env}, nil)
	if err != nil {
		return err
	}
	status, err := j.Wait(ctx)
	if ctx.Err() != nil {
		_ = s.SignalJob(context.WithoutCancel(ctx), j, syscall.SIGKILL) // it may have ended
	}
	if err != nil || status.ExitCode() == 0 {
		return err
	}
	output, end := j.Stdout.Open(), make([]byte, 1000)
	n, _ := output.Read(end, max(0, output.Size()-int64(len(end))))
	return fs.Errorf(syscall.ENOEXEC, "%s failed (%s), and said %q", what, status, strings.TrimSpace(string(end[:n])))
}
