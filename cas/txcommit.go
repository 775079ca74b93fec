package cas

import (
	"crypto/rand"
	"slices"

	"harness/cas/internal/fault"
	"harness/cas/internal/index"
)

// Commit makes the transaction's trees and commits durable, and then applies
// all of its changes to repos or none. Near a full disk it returns ENOSPC,
// unless the transaction stored no chunk.
func (tx *Tx) Commit() error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	s := tx.store
	if tx.closed {
		return fault.Closed("transaction")
	}
	if tx.err != nil {
		return tx.err
	}
	if tx.addsData.Load() {
		if err := s.guard.Admit(s.dir, 0); err != nil {
			return err
		}
	}
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	defer s.changes.Add(1)

	var plan commitPlan
	for id, c := range tx.commits {
		plan.visible = append(plan.visible, index.Change{Key: commitKey(id), Value: c.encode()})
	}
	for name, change := range tx.repos {
		if err := plan.addRepo(s.db, name, change); err != nil {
			return err
		}
	}
	for len(plan.hidden) > index.BatchSize {
		if err := s.db.Write(plan.hidden[:index.BatchSize]); err != nil {
			return err
		}
		plan.hidden = plan.hidden[index.BatchSize:]
	}
	// The repos change last: a crash before that leaves only garbage.
	if err := s.objects.Flush(append(plan.hidden, plan.visible...)); err != nil {
		return err
	}
	clear(tx.commits)
	clear(tx.repos)
	tx.addsData.Store(false)
	return nil
}

// A commitPlan is a transaction as changes to the index.
type commitPlan struct {
	hidden  []index.Change // members of new repos, which may go ahead in parts
	visible []index.Change
}

func (p *commitPlan) addRepo(db *index.DB, name string, change *repoChange) error {
	stored, _, err := db.Get(repoKey(name), nil)
	if err != nil {
		return err
	}
	var id repoID
	list := &p.visible
	switch {
	case len(stored) == len(id) && !change.deleted:
		id = repoID(stored)
	case slices.ContainsFunc(change.members, func(c index.Change) bool { return !c.Delete }):
		_, _ = rand.Read(id[:]) // It never fails.
		if stored != nil {
			p.visible = append(p.visible, index.Change{Key: repoKey(name), Delete: true}) // for the roster
		}
		p.visible = append(p.visible, index.Change{Key: repoKey(name), Value: id[:]})
		list = &p.hidden
	default:
		if stored != nil {
			p.visible = append(p.visible, index.Change{Key: repoKey(name), Delete: true})
		}
		return nil
	}
	for _, member := range change.members {
		member.Key = append(id.prefix(), member.Key...)
		*list = append(*list, member)
	}
	return nil
}
