package pid1

import "harness/guest/internal/protocol"

// interpret picks what runs the stored script. init reads the #! line itself, so
// the file need not be executable, and what is missing can be named.
func (p *program) interpret(text []byte, searchPath string) {
	find := func(name string) (file string, err error) {
		p.user.look(func() { file, err = lookPath(name, searchPath, p.dir) })
		return file, err
	}
	if words := protocol.Interpreter(text); words != nil {
		p.path, p.unusable = find(words[0])
		p.args = append(words, string(p.script))
		return
	}
	p.path, p.args = shell, []string{"sh", string(p.script)}
	if name := protocol.PreferredShell(p.env); name != "" {
		if file, err := find(name); err == nil {
			p.path, p.args[0] = file, name
		}
	}
}
