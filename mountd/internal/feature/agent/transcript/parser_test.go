package transcript

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/wire"
)

// recorded maps the agents whose output testdata has to their formats. RECORD=1 make test-agents renews it.
func recorded() map[string]string {
	return map[string]string{"claude-code": "claude", "codex": "codex", "opencode": "opencode", "gemini": "gemini", "kimi": "kimi"}
}

func recording(t testing.TB, name string) []byte {
	text, err := os.ReadFile("testdata/" + name + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func parse(t testing.TB, format string, output []byte) (all []wire.Event, result Result, err error) {
	p, err := New(format)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(output) {
		events, err := p.Line(bytes.TrimSuffix(line, []byte("\n")))
		if all = append(all, events...); err != nil {
			return all, p.Result, err
		}
	}
	return append(all, p.End()...), p.Result, nil
}

func TestARecordedTurn(t *testing.T) {
	for agent, format := range recorded() {
		t.Run(agent, func(t *testing.T) {
			events, result, err := parse(t, format, recording(t, agent+".edit"))
			if err != nil || result.Reply != "Notes: one system" || result.Conversation == "" || result.Failure != "" || result.Unfinished {
				t.Fatalf("%+v, %v", result, err)
			}
			open, streamed := map[string]bool{}, ""
			var inputs, outputs []string
			for _, event := range events {
				switch m := event.Message; {
				case event.Type == wire.ItemStarted:
					open[m.ItemID], inputs = true, append(inputs, m.Part().ToolInput)
				case m.ItemKind == wire.ToolResultItem && m.Part().ToolName != "":
					outputs = append(outputs, strings.TrimSpace(m.Part().Text))
				case !open[m.ItemID]:
					t.Errorf("%+v belongs to no item that is open", event)
				case event.Type == wire.ItemCompleted:
					delete(open, m.ItemID)
				case m.ItemKind == wire.MessageItem:
					streamed += m.Delta
				}
			}
			if len(open) > 0 || streamed != result.Reply || !strings.Contains(strings.Join(inputs, " "), "/workspace/fix.txt") || !slices.Contains(outputs, "42") {
				t.Errorf("left open %v, streamed %q, had the inputs %q and the outputs %q", open, streamed, inputs, outputs)
			}
		})
	}
}

func TestARecordedFailure(t *testing.T) {
	for agent, format := range recorded() {
		_, result, err := parse(t, format, recording(t, agent+".refused"))
		// Kimi Code says why only on stderr.
		if err != nil || result.Reply != "" || agent != "kimi" && !strings.Contains(result.Failure, "the script says no") {
			t.Errorf("%s: %+v, %v", agent, result, err)
		}
	}
}

func TestOutputThatIsCutShortIsUnfinishedOrAnError(t *testing.T) {
	for agent, format := range recorded() {
		whole := bytes.TrimSpace(recording(t, agent+".edit"))
		if _, _, err := parse(t, format, whole[:len(whole)-5]); !errors.Is(err, syscall.EPROTO) {
			t.Errorf("%s without its last bytes: %v", agent, err)
		}
		if _, result, _ := parse(t, format, whole[:bytes.LastIndexByte(whole, '\n')]); !result.Unfinished && agent != "kimi" {
			t.Errorf("%s is finished without its last line", agent)
		}
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	long := strings.Repeat("é", maxMessage)
	events, result, _ := parse(t, "text", []byte(strings.Repeat(long+"\n", 3)))
	if len(result.Reply) > maxMessage+10 || len(events) != 3 {
		t.Errorf("a reply of %d bytes, in %d events", len(result.Reply), len(events))
	}
	events, _, _ = parse(t, "kimi", []byte(`{"role":"tool","tool_call_id":"`+long+`","content":"`+long+`"}`))
	if part := events[0].Message.Part(); len(part.Text)+len(part.CallID) > maxToolText+2*maxName {
		t.Errorf("a result of %d bytes", len(part.Text)+len(part.CallID))
	}
}

func FuzzTheSameOutputGivesTheSameEvents(f *testing.F) {
	for agent := range recorded() {
		f.Add(recording(f, agent+".refused"))
	}
	f.Add([]byte(`{"type":"assistant","message":"text","item":[],"part":7,"role":null}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		for _, format := range Formats() {
			first, _, _ := parse(t, format, output)
			if second, _, _ := parse(t, format, output); !reflect.DeepEqual(first, second) {
				t.Errorf("%s gave %v, then %v", format, first, second)
			}
		}
	})
}
