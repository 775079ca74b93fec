package sandbox

import (
	"cmp"
	"slices"
	"sync"
)

// A startQueue shares out the starts of machines, which are what a storm of forks
// would take the host for. Each start belongs to a party.
//
// A party with no start under way never waits, so not even guests that hang can
// keep it out. Its further starts wait until fewer than limit are under way in all.
// The party with the fewest then goes first.
type startQueue struct {
	limit int

	mu       sync.Mutex
	underWay map[string]int // by party
	total    int
	waiting  []waitingStart // oldest first
}

type waitingStart struct {
	party string
	turn  chan struct{}
}

// enter waits for a start's turn. The function that it returns ends the turn.
func (q *startQueue) enter(party string) (leave func()) {
	turn := make(chan struct{})
	q.mu.Lock()
	q.waiting = append(q.waiting, waitingStart{party, turn})
	q.admit()
	q.mu.Unlock()
	<-turn
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.total--
		if q.underWay[party]--; q.underWay[party] == 0 {
			delete(q.underWay, party)
		}
		q.admit()
	}
}

// admit is called with q.mu held.
func (q *startQueue) admit() {
	for len(q.waiting) > 0 {
		next := slices.MinFunc(q.waiting, func(a, b waitingStart) int { return cmp.Compare(q.underWay[a.party], q.underWay[b.party]) })
		if q.total >= q.limit && q.underWay[next.party] > 0 {
			return
		}
		q.waiting = slices.DeleteFunc(q.waiting, func(other waitingStart) bool { return other == next })
		q.total++
		q.underWay[next.party]++
		close(next.turn)
	}
}

// awaitStart needs the command lock.
func (s *Sandbox) awaitStart() (leave func()) { return s.host.starts.enter(s.party()) }

// party gives a sandbox that exists a party of its own, so its commands wait for no storm.
func (s *Sandbox) party() string {
	select {
	case <-s.made:
		return s.id
	default:
	}
	// A guest must not get more turns by forking its forks.
	if makers := s.ForkedBy(); len(makers) > 0 {
		return "forks by the guest of " + makers[0]
	}
	if parent := s.record.Parent.ID; parent != "" {
		return "forks of " + parent
	}
	return "new sandboxes"
}
