package egress

import (
	"bytes"
	"fmt"
	"os"
	"testing"
)

func TestTheNameTableIsBounded(t *testing.T) {
	const capacity = 8
	path := t.TempDir() + "/names"
	table, err := openNames(path, capacity)
	if err != nil {
		t.Fatal(err)
	}
	dropped := table.address("dropped.test")
	for i := range 100 {
		table.address(fmt.Sprint("n", i, ".test"))
	}
	last, torn := table.address("last.test"), table.address("torn.test")
	text, _ := os.ReadFile(path)
	if lines := bytes.Count(text, []byte("\n")); lines > 2*capacity+1 {
		t.Errorf("the file has %d lines", lines)
	}
	if table.close() != nil || os.WriteFile(path, text[:len(text)-3], 0o600) != nil {
		t.Fatal("cannot cut the file short")
	}

	if table, err = openNames(path, capacity); err != nil {
		t.Fatal(err)
	}
	defer table.close()
	if name, _ := table.name(last); name != "last.test" {
		t.Errorf("the last whole line gave %q", name)
	}
	if name, known := table.name(torn); known {
		t.Errorf("the torn line gave %q", name)
	}
	if _, known := table.name(dropped); known || table.address("dropped.test") != dropped {
		t.Error("the oldest name was kept, or came back at another address")
	}
}
