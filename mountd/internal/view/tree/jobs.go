package tree

import (
	"context"
	"fmt"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

// In jobsDir, mkdir and rmdir make and remove jobs.
type jobsDir struct {
	folder
	t *tree
	s *sandbox.Sandbox
}

func (t *tree) jobsDir(s *sandbox.Sandbox) node {
	return jobsDir{t: t, s: s, folder: folder{
		modified: s.Info().Created,
		children: func() []child {
			var children []child
			for _, j := range s.Jobs().List() {
				children = append(children, child{j.Name(), t.jobDir(s, j)})
			}
			return children
		},
		find: func(name string) node {
			if j, err := s.Jobs().Get(name); err == nil {
				return t.jobDir(s, j)
			}
			return nil
		},
	}}
}

func (d jobsDir) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	if spec.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		return nil, syscall.EPERM
	}
	err := d.t.run(ctx, ops.MakeJob{On: ops.At(d.s), NewJob: wire.NewJob{Name: name}})
	if err := report(d.s, "mkdir jobs/"+name, err); err != nil {
		return nil, err
	}
	node, _, err := d.Lookup(ctx, name)
	return node, err
}

func (d jobsDir) Remove(ctx context.Context, name string, _ bool) error {
	j, err := d.s.Jobs().Get(name)
	if err != nil {
		return err
	}
	if err := d.t.checkNotEmptying(ctx, jobKey(d.s, j)); err != nil {
		return report(d.s, "rmdir jobs/"+name, err)
	}
	return d.t.run(ctx, ops.RemoveJob{OnJob: ops.OnJob{On: ops.At(d.s), Job: name}})
}

// Create explains its refusal.
func (d jobsDir) Create(_ context.Context, name string, _ int, _ uint32) (fs.Node, fs.Handle, error) {
	return nil, nil, report(d.s, "jobs/"+name, fs.Errorf(syscall.EPERM, "a job is a folder; mkdir it, write its cmd, and write start to its ctl"))
}

// jobKey differs for a later job of the same name, which must not get this one's temporary files.
func jobKey(s *sandbox.Sandbox, j *job.Job) string {
	return fmt.Sprint(s.ID(), "/jobs/", j.Name(), "/", j.Created().UnixNano())
}

func (t *tree) jobDir(s *sandbox.Sandbox, j *job.Job) node {
	status := func() string { return asLine(j.Status().String()) }
	children := func() []child {
		children := []child{
			{"ctl", ctlFile{ctl.Job(t.do, s, j), &s.Backlog, func(context.Context) (string, error) { return "status " + status(), nil }}},
			{"err", errFile(&s.Backlog, func() string { return jobTroubles(j) })},
			{"status", instantFile(status)},
			{"stderr", outputFile{output: j.Stderr}},
			{"stdout", outputFile{output: j.Stdout}},
			{"wait", textFile{text: func(ctx, patience context.Context) (string, error) {
				status, _ := j.Wait(patience)
				return asLine(status.String()), ctx.Err()
			}}},
		}
		for _, input := range job.Inputs() {
			children = append(children, child{string(input), inputFile{job: j, input: input}})
		}
		return children
	}
	return watchedFolder{controlDir{folder{modified: j.Created(), children: children}, t.temporary, jobKey(s, j)}, t}
}

func jobTroubles(j *job.Job) string {
	dropped := func(name string, output *job.Output) string {
		if output.Dropped() == 0 {
			return ""
		}
		return fmt.Sprintf("the first %d bytes of %s were dropped, as only the last %d MiB are kept; send long output to a file\n",
			output.Dropped(), name, job.OutputLimit>>20)
	}
	return asLine(j.Refusal()) + dropped("stdout", j.Stdout) + dropped("stderr", j.Stderr)
}
