package ctl

import (
	"context"
	"fmt"
	"strings"
	"time"

	"harness/mountd/internal/core/sandbox"
)

// DescribeRoot returns what reading the root's ctl gives.
func DescribeRoot(host *sandbox.Host) string {
	stats := host.Store.Stats()
	return fmt.Sprintf("version %s\nbackend %s\nsandboxes %d\nchunks %d\nstored %d\n",
		host.Version, host.DefaultBackend(), len(host.List()), stats.Chunks, stats.Stored)
}

// DescribeSandbox returns what reading a sandbox's ctl gives. A key that has no
// value, such as branch when detached, shows "-".
func DescribeSandbox(ctx context.Context, s *sandbox.Sandbox) string {
	info := s.Info()
	head, used, idle, autocommit := "", "", "off", "off"
	if !info.Head.IsZero() {
		head = info.Head.String()
	}
	// A damaged store must not hide the rest.
	if bytes, err := s.Used(ctx); err == nil {
		used = fmt.Sprint(bytes)
	}
	if info.Settings.Idle > 0 {
		idle = formatDuration(info.Settings.Idle)
	}
	if info.Settings.Autocommit {
		autocommit = "on"
	}
	var text strings.Builder
	for _, s := range []setting{
		{"id", s.ID()}, {"state", string(info.State)}, {"head", head}, {"branch", info.Branch},
		{"backend", info.Backend}, {"image", info.Shape.Image}, {"cpus", fmt.Sprint(info.Shape.CPUs)},
		{"memory", fmt.Sprint(info.Shape.Memory)}, {"disk", fmt.Sprint(info.Shape.Disk)}, {"used", used},
		{"autocommit", autocommit}, {"idle", idle}, {"capabilities", strings.Join(info.Shape.Capabilities, ",")},
	} {
		if s.value == "" {
			s.value = "-"
		}
		fmt.Fprintln(&text, s.key, OneLine(s.value))
	}
	return text.String()
}

// formatDuration leaves out zero minutes and seconds: 10m, not 10m0s.
func formatDuration(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

// LogLine returns a commit's line in log.
func LogLine(commit *sandbox.Commit) string {
	return fmt.Sprintf("%s %s %s\n", commit.ID, commit.Time.UTC().Format(time.RFC3339), OneLine(commit.Message))
}
