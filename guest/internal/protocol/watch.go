package protocol

// FeatureWatch is that of an init that answers OpenWatch.
const FeatureWatch = "watch"

// MaxChanges is about the most bytes in one Changes. The rest wait for the next.
const MaxChanges = MaxReply / 2

// A Watch asks to hear of changes in a folder. The path has no links in it.
type Watch struct {
	Path      string
	Recursive bool
}

func (w *Watch) fields(c *codec) {
	c.string(&w.Path)
	c.flag(&w.Recursive)
}

// A Poll asks for the changes up to now. With Wait, the answer comes only once there is one.
type Poll struct{ Wait bool }

func (p *Poll) fields(c *codec) { c.flag(&p.Wait) }

// What can happen to a file.
const (
	Created     = 1 // or moved here
	Written     = 2
	Removed     = 3
	MovedAway   = 4
	AttrChanged = 5
)

// Changes are what happened, in order, and to which paths below the watched folder.
type Changes struct {
	Kinds []byte
	Names []string
}

func (s *Changes) fields(c *codec) {
	c.bytes(&s.Kinds)
	if c.strings(&s.Names); len(s.Kinds) != len(s.Names) {
		c.fail()
	}
}
