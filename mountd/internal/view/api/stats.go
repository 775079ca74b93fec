package api

import (
	"github.com/prometheus/client_golang/prometheus"

	"harness/mountd/wire"
)

// sandboxMetrics are one scrape's series for each sandbox. They go when it does.
type sandboxMetrics []wire.Stats

// Describe implements prometheus.Collector. With nothing described, any series is taken.
func (sandboxMetrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (all sandboxMetrics) Collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	for _, series := range []struct {
		name, help string
		kind       prometheus.ValueType
		value      func(wire.Stats) float64
	}{
		{"cpu_seconds_total", "The host's processor time that a sandbox has used.", counter, func(s wire.Stats) float64 { return s.CPUSeconds }},
		{"memory_used_bytes", "The host's memory that a sandbox holds.", gauge, func(s wire.Stats) float64 { return float64(s.MemoryUsed) }},
		{"memory_shared_bytes", "The part of a sandbox's memory that forks may share.", gauge, func(s wire.Stats) float64 { return float64(s.MemoryShared) }},
		{"disk_used_bytes", "What a sandbox's filesystem has in use.", gauge, func(s wire.Stats) float64 { return float64(s.DiskUsed) }},
		{"disk_written_bytes", "The host's disk that a sandbox's uncommitted writes take.", gauge, func(s wire.Stats) float64 { return float64(s.DiskWritten) }},
		{"received_bytes_total", "Traffic to a sandbox.", counter, func(s wire.Stats) float64 { return float64(s.Received) }},
		{"sent_bytes_total", "Traffic from a sandbox.", counter, func(s wire.Stats) float64 { return float64(s.Sent) }},
	} {
		described := prometheus.NewDesc("harness_sandbox_"+series.name, series.help, []string{"id", "name"}, nil)
		for _, stats := range all {
			out <- prometheus.MustNewConstMetric(described, series.kind, series.value(stats), stats.ID, stats.Name)
		}
	}
}
