package api

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"harness/mountd/internal/core/sandbox"
)

// watchWaits shows whose time a slow fork or checkout is.
func (m *Metrics) watchWaits(host *sandbox.Host) {
	counter := func(name, help string, labels prometheus.Labels, value func() time.Duration) {
		m.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels},
			func() float64 { return value().Seconds() }))
	}
	const waits, help = "harness_wait_seconds_total", "Time that saves and restores waited for a guest, or for a VMM to start."
	counter(waits, help, prometheus.Labels{"for": "guest"}, func() time.Duration { return host.Waits().Guest })
	counter(waits, help, prometheus.Labels{"for": "vmm_start"}, func() time.Duration { return host.Waits().VMM })
	counter("harness_vmm_start_seconds_total", "Time that VMMs took to start from a snapshot, whether or not anything waited.", nil,
		func() time.Duration { return host.Waits().Starts })
}
