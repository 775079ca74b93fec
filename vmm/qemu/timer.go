package qemu

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// An emulated guest's only timer is its local APIC's, whose rate the kernel
// measures over a tenth of a second. If a busy host stops the emulator just then,
// the kernel gives the timer up, or sets a tick so short that it does nothing
// else. Init refuses such a boot, but the kernel may never get that far.

const timerLooksApart = time.Second

type timerState int

const (
	timerUnset timerState = iota
	timerSound
	timerAbsurd // as it also is while it is being measured
)

var timerReport = regexp.MustCompile(`(?s)\nLVTT\s[^\n]*(periodic|one-shot).*\(divide by (\d+)\) initial_count = (\d+)`)

// judgeTimer reads the monitor's "info lapic". The timer counts nanoseconds.
func judgeTimer(report string) timerState {
	fields := timerReport.FindStringSubmatch(report)
	if fields == nil {
		return timerUnset
	}
	divisor, _ := strconv.Atoi(fields[2])
	count, _ := strconv.Atoi(fields[3])
	switch period := time.Duration(divisor * count); {
	case period == 0:
		return timerUnset
	// Kernels tick every 1 to 10 ms.
	case fields[1] == "periodic" && (period < time.Millisecond/4 || period > 40*time.Millisecond):
		return timerAbsurd
	}
	return timerSound
}

// watchTimer ends a booting machine whose timer stays absurd.
func (m *machine) watchTimer() {
	for last := timerUnset; last != timerSound; {
		select {
		case <-m.Done():
			return
		case <-time.After(timerLooksApart):
		}
		now := m.lookAtTimer()
		if now == timerAbsurd && last == timerAbsurd {
			m.timerSpoilt.Store(true)
			m.Kill()
			return
		}
		last = now
	}
}

func (m *machine) lookAtTimer() timerState {
	ctx, cancel := context.WithTimeout(context.Background(), exitGrace)
	defer cancel()
	m.mu.Lock()
	defer m.mu.Unlock()
	reply, err := m.monitor.call(ctx, request{Execute: "human-monitor-command", Arguments: map[string]string{"command-line": "info lapic"}})
	var report string
	if err != nil || json.Unmarshal(reply.Return, &report) != nil {
		return timerUnset
	}
	return judgeTimer(report)
}

// Err says why the machine ended, as the process's does.
func (m *machine) Err() error {
	if m.timerSpoilt.Load() {
		return fmt.Errorf("the host was too busy for the guest's kernel to measure its timer; try again: %w", syscall.EAGAIN)
	}
	return m.Process.Err()
}
