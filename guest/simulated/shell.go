package simulated

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"harness/guest/internal/protocol"
)

// step runs a job's next step, and reports false if the job has to wait for input.
func (g *Guest) step(j *job) bool {
	steps := j.Script.Steps
	if j.Next == len(steps) {
		j.end(protocol.Exit{Code: uint8(j.Status)})
		return true
	}
	s := steps[j.Next]
	switch {
	case s.Pipeline == nil:
		j.Next = s.Jump
		return true
	case s.After == "&&" && j.Status != 0 || s.After == "||" && j.Status == 0:
		j.Next++
		return true
	}
	unread := len(j.Input)
	status, finished := g.runPipeline(j, s.Pipeline)
	if !finished {
		return len(j.Input) < unread
	}
	j.Status = status
	j.Next++
	tested := j.Next < len(steps) && steps[j.Next].After != ""
	if status != 0 && s.Loop {
		j.Next, j.Status = s.Jump, 0
	} else if status != 0 && j.Script.ExitOnError && !tested {
		j.Next = len(steps)
	}
	return true
}

// runPipeline runs each program to its end before the next. Only what stands
// alone can wait, or read the job's input.
func (g *Guest) runPipeline(j *job, pipeline []command) (status int, finished bool) {
	if args := pipeline[0].Args; len(pipeline) == 1 && pipeline[0].To == "" {
		switch {
		case args[0] == "cat" && len(args) == 1:
			j.print(0, j.Input)
			j.Input = nil
			return 0, !j.InputOpen
		case args[0] == "read":
			_, rest, found := bytes.Cut(j.Input, []byte("\n"))
			if !found {
				return 1, !j.InputOpen
			}
			j.Input = rest
			return 0, true
		case args[0] == "sleep" && len(args) == 2:
			if pause, err := time.ParseDuration(args[1] + "s"); err == nil {
				j.WakeAt = g.Uptime + pause
				return 0, true
			}
		case args[0] == "exit" && len(args) == 2:
			if code, err := strconv.ParseUint(args[1], 10, 8); err == nil {
				j.end(protocol.Exit{Code: uint8(code)})
				return 0, true
			}
		}
	}
	var piped []byte
	for _, c := range pipeline {
		out, err := g.runProgram(c.Args, piped)
		piped = out
		if c.To != "" && err == nil {
			piped, err = nil, g.writeFile(c.To, out, c.Append)
		}
		status = statusOf(err)
		if err != nil && !c.Quiet && !errors.Is(err, errFalse) {
			j.print(1, fmt.Appendf(nil, "%s: %v\n", c.Args[0], err))
		}
	}
	j.print(0, piped)
	return status, true
}

func (j *job) print(which int, data []byte) {
	if j.Merge {
		which = 0
	}
	if !j.Released {
		j.Outputs[which].Data = append(j.Outputs[which].Data, data...)
	}
}
