package api

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

// Metrics are what /metrics shows. Only the series of a sandbox hold a name that a
// caller chose, and they go with it, so their number is bounded.
type Metrics struct {
	sandbox.NoHooks
	registry     *prometheus.Registry
	steps        *prometheus.HistogramVec
	requests     *prometheus.CounterVec
	requestTimes *prometheus.HistogramVec
}

// NewMetrics returns an extension of the core, which counts its steps.
func NewMetrics() *Metrics {
	seconds := prometheus.ExponentialBuckets(0.001, 4, 10)
	m := &Metrics{registry: prometheus.NewRegistry(),
		steps: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "harness_step_duration_seconds",
			Help: "Lifecycle steps and jobs that have ended.", Buckets: seconds}, []string{"step", "result"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "harness_http_requests_total",
			Help: "API requests that were answered."}, []string{"route", "code"}),
		requestTimes: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "harness_http_request_duration_seconds",
			Help: "How long API requests took.", Buckets: seconds}, []string{"route"})}
	m.registry.MustRegister(m.steps, m.requests, m.requestTimes,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Name implements sandbox.Extension.
func (*Metrics) Name() string { return "metrics" }

// Observe implements sandbox.Extension.
func (m *Metrics) Observe(_ sandbox.Handle, event sandbox.Event) {
	result := "ok"
	if event.Err != nil {
		result = "error"
	}
	m.steps.WithLabelValues(event.Step, result).Observe(event.Took.Seconds())
}

func (m *Metrics) observeRequest(pattern string, status int, took time.Duration) {
	pattern = cmp.Or(pattern, "unknown")
	m.requests.WithLabelValues(pattern, strconv.Itoa(cmp.Or(status, http.StatusOK))).Inc()
	m.requestTimes.WithLabelValues(pattern).Observe(took.Seconds())
}

func (m *Metrics) watch(host *sandbox.Host) {
	gauge := func(name, help string, labels prometheus.Labels, value func() int64) {
		m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels},
			func() float64 { return float64(value()) }))
	}
	total := func(state sandbox.State, each func(sandbox.Info) int64) func() int64 {
		return func() (sum int64) {
			for _, s := range host.List() {
				if info := s.Info(); info.State == state {
					sum += each(info)
				}
			}
			return sum
		}
	}
	for _, state := range []sandbox.State{sandbox.Running, sandbox.Paused, sandbox.Stopped} {
		gauge("harness_sandboxes", "Sandboxes, by state.", prometheus.Labels{"state": string(state)},
			total(state, func(sandbox.Info) int64 { return 1 }))
	}
	gauge("harness_guest_memory_bytes", "Memory that the running guests were given.", nil,
		total(sandbox.Running, func(info sandbox.Info) int64 { return info.Shape.Memory }))
	m.watchWaits(host)
	gauge("harness_store_chunks", "Chunks in the store.", nil, func() int64 { return host.Store.Stats().Chunks })
	gauge("harness_store_bytes", "Bytes in the store.", nil, func() int64 { return host.Store.Stats().Stored })
}

func serveMetrics(q *request) error {
	all, err := ask(q, ops.Top{})
	if err != nil {
		return err
	}
	each := prometheus.NewRegistry()
	each.MustRegister(sandboxMetrics(all))
	promhttp.HandlerFor(prometheus.Gatherers{q.Metrics.registry, each}, promhttp.HandlerOpts{}).ServeHTTP(q.w, q.r)
	return nil
}
