package ops

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmgtpe])(?:i?b|i)?|b)?$`)

// ParseSize reads a size such as 512M, 512MiB or 1.5g. All units are powers of 1024.
func ParseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q is not a size; write it like 512M or 2G", text)
	}
	size, err := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		size = math.Ldexp(size, 10*(1+strings.Index("kmgtpe", match[2])))
	}
	if err != nil || size > 1<<62 {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q is too large a size; write it like 512M or 2G", text)
	}
	return int64(size), nil
}

var daysPattern = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)(?:days?|d)`)

// ParseDuration reads a time such as 30s, 10m, 1h30m or 7d. A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	spelled := strings.NewReplacer("minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s",
		"secs", "s", "sec", "s", "hours", "h", "hour", "h", " ", "").Replace(strings.ToLower(text))
	if match := daysPattern.FindStringSubmatch(spelled); match != nil {
		days, _ := strconv.ParseFloat(match[1], 64) // the pattern allows only numbers
		spelled = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + spelled[len(match[0]):]
	}
	duration, err := time.ParseDuration(spelled)
	if err != nil && strings.Trim(spelled, "0123456789.") == "" {
		duration, err = time.ParseDuration(spelled + "s")
	}
	if err != nil || duration < 0 {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q is not a time; write it like 30s, 10m or 2h", text)
	}
	return duration, nil
}

// parseLimit reads a time, or off as 0.
func parseLimit(text string) (time.Duration, error) {
	if on, err := parseSwitch(text); err == nil && !on {
		return 0, nil
	}
	return ParseDuration(text)
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "true", "yes", "1":
		return true, nil
	case "off", "false", "no", "0":
		return false, nil
	}
	return false, fs.Errorf(syscall.EINVAL, "%.40q is neither on nor off", text)
}

// ParseCount reads a small whole number.
func ParseCount(text string) (int, error) {
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q is not a small whole number", text)
	}
	return int(count), nil
}

const lastSignal = 64

// parseSignal reads a signal as kill(1) does: 9, -9, KILL or SIGKILL.
func parseSignal(text string) (syscall.Signal, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimPrefix(text, "-")), "SIG")
	if number, err := strconv.Atoi(name); err == nil && number > 0 && number <= lastSignal {
		return syscall.Signal(number), nil
	}
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal, nil
	}
	return 0, fs.Errorf(syscall.EINVAL, "%.40q is not a signal; give a name such as TERM or KILL, or a number from 1 to %d", text, lastSignal)
}

// ParsePort reads a TCP port, which is least or more.
func ParsePort(text string, least uint16) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || uint16(port) < least {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q is not a port; give a number from %d to 65535", text, least)
	}
	return uint16(port), nil
}

// durationOf reads a request's timeout_ms.
func durationOf(milliseconds int64) (time.Duration, error) {
	if milliseconds < 0 || milliseconds > int64(math.MaxInt64/time.Millisecond) {
		return 0, fs.Errorf(syscall.EINVAL, "timeout_ms: %d is out of range; give 0 or more", milliseconds)
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}

// formatLimit gives "" for none, and leaves out zero minutes and seconds: 10m, not 10m0s.
func formatLimit(d time.Duration) string {
	return when(d > 0, strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1))
}

// ParsePeriod reads a long time, or off as 0. It wants a unit, as 7 could well mean days.
func ParsePeriod(text string) (time.Duration, error) {
	if number, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && number != 0 {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q has no unit; write it like \"7d\" or \"12h\"", text)
	}
	return parseLifetime(text)
}

var monthsPattern = regexp.MustCompile(`^\s*[\d.]+\s*M\s*$`)

// parseLifetime is parseLimit for a time after which something goes, where a month must not become a minute.
func parseLifetime(text string) (time.Duration, error) {
	if monthsPattern.MatchString(text) {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q could mean minutes or months; write it like 1m for a minute, or 30d for a month", text)
	}
	return parseLimit(text)
}
