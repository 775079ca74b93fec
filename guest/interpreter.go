package guest

import (
	"fmt"
	"slices"

	"github.com/kballard/go-shellquote"

	"harness/guest/internal/protocol"
)

// scriptFor returns a command's script as this guest's init needs it. The init of
// an old commit gives every script to sh, so there a first line hands the rest over.
func (c *Client) scriptFor(cmd Command) []byte {
	if len(cmd.Script) == 0 || c.need(protocol.FeatureInterpreters) == nil {
		return cmd.Script
	}
	// sh reads on in the file that it has open, whatever takes that file's name.
	const handOver = `tail -n +2 "$0" >"$0~" && mv "$0~" "$0" && exec %s "$0"; exit 126`
	var line string
	if words := protocol.Interpreter(cmd.Script); words != nil {
		line = fmt.Sprintf(handOver, shellquote.Join(words...))
	} else if name := shellquote.Join(protocol.PreferredShell(cmd.Env)); name != "''" {
		line = fmt.Sprintf("if command -v %s >/dev/null; then "+handOver+"; fi", name, name)
	} else {
		return cmd.Script
	}
	return slices.Concat([]byte(line+"\n"), cmd.Script)
}
