package e2b

import (
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"` // the host can't tell it from the rest
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

func metricOf(s wire.Stats) metric {
	// A VMM's own work counts toward its guest's.
	return metric{Timestamp: s.Time, TimestampUnix: s.Time.Unix(), CPUCount: s.CPUs, CPUUsedPct: min(s.CPUPercent/float64(s.CPUs), 100),
		MemUsed: min(s.MemoryUsed, s.Memory), MemTotal: s.Memory, DiskUsed: s.DiskUsed, DiskTotal: s.Disk}
}

// sampleSpan is how long one of E2B's samples stands for. A range that ends "now" has ended by the time that we look.
const sampleSpan = 5 * time.Second

// metrics gives the one sample that there is, which is of this instant.
func metrics(c *call.Call) error {
	now := time.Now()
	start, err := unixTime(c, "start", now)
	if err != nil {
		return err
	}
	end, err := unixTime(c, "end", now)
	if err != nil {
		return err
	}
	stats, err := call.Ask(c, ops.Stats{On: named(c)})
	if err != nil {
		return err
	}
	if stats.State != running || start.After(now) || end.Add(sampleSpan).Before(now) {
		return c.Send(http.StatusOK, []metric{})
	}
	return c.Send(http.StatusOK, []metric{metricOf(stats)})
}

func unixTime(c *call.Call, name string, usual time.Time) (time.Time, error) {
	text := c.R.URL.Query().Get(name)
	if text == "" {
		return usual, nil
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return usual, fs.Errorf(syscall.EINVAL, "%s is %.40q; give a time in Unix seconds", name, text)
	}
	return time.Unix(seconds, 0), nil
}

// metricsOfMany leaves out the sandboxes that do not run.
func metricsOfMany(c *call.Call) error {
	all, err := call.Ask(c, ops.Top{})
	if err != nil {
		return err
	}
	wanted := "," + strings.Join(c.R.URL.Query()["sandbox_ids"], ",") + ","
	byID := map[string]metric{}
	for _, stats := range all {
		if stats.State == running && strings.Contains(wanted, ","+stats.ID+",") {
			byID[stats.ID] = metricOf(stats)
		}
	}
	return c.Send(http.StatusOK, map[string]any{"sandboxes": byID})
}
