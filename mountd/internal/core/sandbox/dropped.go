package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
)

// droppedNotes starts the name of a note, which goes on with the ID of a commit
// that the repo keeps only so that it can be brought back.
const droppedNotes = "dropped/"

// A dropMark is the content of such a note.
type dropMark struct {
	Time    time.Time `json:"time"`              // the same for all that one command dropped
	Expired bool      `json:"expired,omitempty"` // it was automatic, and nobody asked
	// ByGuest says that a guest both made and dropped it.
	ByGuest bool `json:"by_guest,omitempty"`
}

// Dropped is a commit that Undrop can still bring back.
type Dropped struct {
	dropMark
	ID cas.Hash
}

// markOfDrop reports whether a repo keeps a commit only as a dropped one.
func markOfDrop(repo cas.Repo, id cas.Hash) (mark dropMark, dropped bool) {
	note, dropped := repo.Notes[droppedNotes+id.String()]
	if dropped && json.Unmarshal(note, &mark) != nil {
		mark.Time = time.Now() // its period starts again
	}
	return mark, dropped
}

// Dropped returns them, the last dropped first.
func (s *Sandbox) Dropped() []Dropped {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Dropped
	for id, mark := range s.dropped {
		all = append(all, Dropped{mark, id})
	}
	slices.SortFunc(all, func(a, b Dropped) int { return cmp.Or(b.Time.Compare(a.Time), bytes.Compare(a.ID[:], b.ID[:])) })
	return all
}

// writeDropped puts the change's drops in its transaction, and takes back those
// of the commits that it keeps. It needs changing held for writing. Show needs mu.
func (c *change) writeDropped(now time.Time) (show func(), err error) {
	s, repo, marks := c.s, c.s.repo(), map[cas.Hash]dropMark{}
	for _, commit := range c.kept {
		if _, was := s.dropped[commit.ID]; was {
			c.tx.DeleteNote(repo, droppedNotes+commit.ID.String())
		}
	}
	for _, id := range c.dropped {
		// There is no use for a commit that can't be read, nor for the bare image that a sandbox starts from.
		if s.host.KeepRemoved == 0 || s.commits[id] == nil || s.record.Unprovisioned {
			c.tx.Release(repo, id)
			continue
		}
		marks[id] = dropMark{Time: now, Expired: !c.asked, ByGuest: c.actor.guest != nil && s.record.Makers.Commits[id] != ""}
		note, err := json.Marshal(marks[id])
		if err != nil {
			return nil, err
		}
		c.tx.SetNote(repo, droppedNotes+id.String(), note)
	}
	return func() {
		for _, commit := range c.kept {
			delete(s.dropped, commit.ID)
		}
		maps.Copy(s.dropped, marks)
	}, nil
}

// Undrop brings back the dropped commit whose ID starts so, with the ancestors
// that were dropped together with it. With no ID it undoes the last drop.
// They come back as ordinary commits, newest first.
func (s *Sandbox) Undrop(ctx context.Context, prefix string) (commits []*Commit, err error) {
	err = s.do(ctx, func(context.Context) error {
		ids, err := s.toUndrop(prefix)
		if err != nil {
			return err
		}
		c := s.begin()
		defer c.close()
		for _, id := range ids {
			commit, err := s.host.ReadCommit(id)
			if err != nil {
				return err
			}
			c.kept = append(c.kept, commit)
		}
		commits = newestFirst(slices.Values(c.kept))
		return c.apply()
	})
	return commits, err
}

func (s *Sandbox) toUndrop(prefix string) (ids []cas.Hash, err error) {
	all := s.Dropped()
	if prefix == "" {
		last := slices.IndexFunc(all, func(d Dropped) bool { return !d.Expired })
		if last < 0 {
			return nil, fs.Errorf(syscall.ENOENT, "%s has no drop or prune that can be undone; for an automatic commit, give the ID that reflog shows", s.Name())
		}
		for _, each := range all {
			if each.Time.Equal(all[last].Time) {
				ids = append(ids, each.ID)
			}
		}
		return ids, nil
	}
	tip, err := s.findDropped(all, prefix)
	if err != nil {
		return nil, err
	}
	together := map[cas.Hash]bool{}
	for _, each := range all {
		together[each.ID] = each.Time.Equal(tip.Time)
	}
	for id := tip.ID; !id.IsZero() && s.commits[id] == nil; {
		stored, err := s.host.Store.Commit(id)
		if err != nil {
			return nil, err
		}
		if together[id] {
			ids = append(ids, id)
		}
		id = stored.Parent
	}
	return ids, nil
}

func (s *Sandbox) findDropped(all []Dropped, prefix string) (Dropped, error) {
	if !idPattern.MatchString(prefix) {
		return Dropped{}, fs.Errorf(syscall.EINVAL, "%.80q is not a commit ID; give 4 to 64 of its hex digits, which reflog shows", prefix)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(d Dropped) bool { return !strings.HasPrefix(d.ID.String(), strings.ToLower(prefix)) })
	switch len(found) {
	case 0:
		if _, err := s.findBase(prefix); err == nil {
			return Dropped{}, fs.Errorf(syscall.EEXIST, "commit %s is not dropped; use it as it is", prefix)
		}
		return Dropped{}, fs.Errorf(syscall.ENOENT, "%s has no dropped commit %s; it may have been deleted for good, by gc or because its time was over", s.Name(), prefix)
	case 1:
		return found[0], nil
	}
	return Dropped{}, fs.Errorf(syscall.EINVAL, "%s is ambiguous: both %s and %s begin so; give more digits", prefix, Short(found[0].ID), Short(found[1].ID))
}

// purgeDropped deletes for good the dropped commits that doomed picks, and counts
// them. It does not take the command lock, whose holder may be waiting for room.
func (s *Sandbox) purgeDropped(doomed func(Dropped) bool) (purged int, err error) {
	if !slices.ContainsFunc(s.Dropped(), doomed) {
		return 0, nil
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	defer s.host.noteGarbage()
	defer func() {
		s.Tell(Happening{Action: "commits-deleted", Facts: Facts{"count": strconv.Itoa(purged)}, Err: err})
	}()
	for batch := range slices.Chunk(slices.DeleteFunc(s.Dropped(), func(d Dropped) bool { return !doomed(d) }), purgeBatch) {
		tx := s.host.Store.Begin()
		for _, each := range batch {
			tx.Release(s.repo(), each.ID)
			tx.DeleteNote(s.repo(), droppedNotes+each.ID.String())
		}
		err := tx.Commit()
		tx.Close()
		if err != nil {
			return purged, err
		}
		s.mu.Lock()
		for _, each := range batch {
			delete(s.dropped, each.ID)
		}
		s.mu.Unlock()
		purged += len(batch)
	}
	return purged, nil
}
