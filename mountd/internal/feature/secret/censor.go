package secret

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
)

// A Censor keeps a vault's values out of a log. The log is older than the vault,
// so the zero Censor hides nothing until Watch.
type Censor struct{ vault atomic.Pointer[Vault] }

// Watch names the vault.
func (c *Censor) Watch(vault *Vault) { c.vault.Store(vault) }

// Log returns a logger that writes to another, with *** for the values.
func (c *Censor) Log(to *slog.Logger) *slog.Logger { return slog.New(censored{to.Handler(), c}) }

func (c *Censor) values() []string {
	if vault := c.vault.Load(); vault != nil {
		return vault.allValues()
	}
	return nil
}

type censored struct {
	slog.Handler
	censor *Censor
}

func (h censored) Handle(ctx context.Context, record slog.Record) error {
	values := h.censor.values()
	clean := slog.NewRecord(record.Time, record.Level, hide(record.Message, values), record.PC)
	for attr := range record.Attrs {
		clean.AddAttrs(hideInAttrs(values, attr)...)
	}
	return h.Handler.Handle(ctx, clean)
}

func (h censored) WithAttrs(attrs []slog.Attr) slog.Handler {
	return censored{h.Handler.WithAttrs(hideInAttrs(h.censor.values(), attrs...)), h.censor}
}

func (h censored) WithGroup(name string) slog.Handler {
	return censored{h.Handler.WithGroup(name), h.censor}
}

func hideInAttrs(values []string, attrs ...slog.Attr) (clean []slog.Attr) {
	for _, attr := range attrs {
		switch value := attr.Value.Resolve(); value.Kind() {
		case slog.KindGroup:
			attr.Value = slog.GroupValue(hideInAttrs(values, value.Group()...)...)
		case slog.KindString, slog.KindAny:
			text := value.String()
			if shown := hide(text, values); shown != text {
				attr.Value = slog.StringValue(shown)
			}
		default:
		}
		clean = append(clean, attr)
	}
	return clean
}

// leastCut is how much of a value's beginning counts as the value, since errors cut what they quote.
const leastCut = 16

// hide finds the values in either case, as they are and as %q writes them.
func hide(text string, values []string) string {
	lower, covered := lowerASCII(text), make([]bool, len(text))
	for _, value := range values {
		quoted := strconv.Quote(value)
		cover(covered, lower, lowerASCII(value))
		cover(covered, lower, lowerASCII(quoted[1:len(quoted)-1]))
	}
	var shown strings.Builder
	for i := range len(text) {
		if !covered[i] {
			shown.WriteByte(text[i])
		} else if i == 0 || !covered[i-1] {
			shown.WriteString(hidden)
		}
	}
	return shown.String()
}

// cover marks the bytes of text that are a value or its beginning.
func cover(covered []bool, text, value string) {
	for at := 0; ; at++ {
		skip := strings.Index(text[at:], value[:min(len(value), leastCut)])
		if skip < 0 {
			return
		}
		at += skip
		for i := 0; i < len(value) && at+i < len(text) && text[at+i] == value[i]; i++ {
			covered[at+i] = true
		}
	}
}

// lowerASCII leaves each byte at its place, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}
