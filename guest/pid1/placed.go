package pid1

import (
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// placedFiles are those that hosts have put in the guest's memory.
type placedFiles struct {
	mu     sync.Mutex
	labels map[string]string // by name
	trust  *trustKeeper
}

func (p *placedFiles) serve(stream *mux.Stream, body []byte) {
	var request protocol.Put
	if protocol.Decode(body, &request) == nil {
		sendReply(stream, protocol.ReplyTo(0, failed("store "+request.Name+" in "+protocol.FilesDir, p.put(&request))))
	}
}

func (p *placedFiles) put(request *protocol.Put) error {
	const partial = protocol.RunDir + "/partial"
	p.mu.Lock()
	defer p.mu.Unlock()
	if request.Remove {
		return p.remove(request.Name)
	}
	err := os.MkdirAll(protocol.FilesDir, 0o755)
	if err == nil {
		err = os.WriteFile(partial, request.Data, 0o644)
	}
	if err == nil {
		err = os.Rename(partial, protocol.FilesDir+"/"+request.Name)
	}
	if err != nil {
		_ = os.Remove(partial) // it may never have been made
		return err
	}
	p.labels[request.Name] = protocol.Label(request.Name, request.Data)
	if request.Name == protocol.AuthorityFile {
		p.trust.set(request.Data)
	}
	return nil
}

func (p *placedFiles) remove(name string) error {
	delete(p.labels, name)
	if name == protocol.AuthorityFile {
		p.trust.set(nil)
	}
	if err := os.Remove(protocol.FilesDir + "/" + name); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

// match removes the files that are not wanted, and returns the labels of those
// to send. One whose content is to change stays until then.
func (p *placedFiles) match(wanted []string) (lacks []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	lacks = slices.Clone(wanted)
	for name, label := range p.labels {
		lacks = slices.DeleteFunc(lacks, func(other string) bool { return other == label })
		if !slices.ContainsFunc(wanted, func(other string) bool { return protocol.LabelName(other) == name }) {
			report(p.remove(name))
		}
	}
	return lacks
}
