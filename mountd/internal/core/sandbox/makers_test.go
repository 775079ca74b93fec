package sandbox_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"harness/cas"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
)

func TestWhoMadeWhatOutlastsACrash(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	s := env.Create("box")
	first, guest := s.Info().Head, sandbox.ForGuest(t.Context(), s, 10)
	commit, err := s.Commit(guest, sandbox.CommitOptions{})
	env.Must(errors.Join(err, s.Branch(guest, "mine", sandbox.BranchOptions{})))
	env.PullPlug()
	if made := env.Get("box").MadeBy(s.ID()); !made.Commit(commit.ID) || !made.Branch("mine") || made.Commit(first) || made.Branch("main") {
		t.Errorf("the guest has made %+v", made)
	}
}

// The test keeps its own account of whose each commit and branch is.
func TestNoRunOfCommandsLetsAGuestHarmItsOwner(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	s, random := env.Create("box"), rand.New(rand.NewPCG(1, 2))
	ownersCommits, ownersBranches := map[cas.Hash]bool{s.Info().Head: true}, map[string]bool{"main": true}
	allowed, refused := 0, 0
	for step := range 600 {
		commits, branches, before := s.Commits(), s.Branches(), s.Info()
		name := []string{"main", "a", "b", "c"}[random.IntN(4)]
		ref := []string{name, "HEAD", "HEAD~1", commits[random.IntN(len(commits))].ID.String()}[random.IntN(4)]
		ctx, isGuest := sandbox.ForUser(t.Context()), random.IntN(4) > 0
		if isGuest {
			ctx = sandbox.ForGuest(t.Context(), s, 1000)
		}
		_, target, _ := s.Resolve(ref)
		var err error
		switch random.IntN(9) {
		case 0, 1:
			_, err = s.Commit(ctx, sandbox.CommitOptions{})
		case 2:
			err = s.Checkout(ctx, ref, sandbox.CheckoutOptions{Force: step%2 == 0})
			if err == nil && isGuest && ownersCommits[target.ID] {
				t.Fatalf("step %d: the guest runs from its owner's %s", step, ref)
			}
		case 3:
			err = s.Checkout(ctx, "-", sandbox.CheckoutOptions{})
		case 4, 5:
			err = s.Branch(ctx, name, sandbox.BranchOptions{Ref: []string{"", ref}[random.IntN(2)], Force: step%2 == 0, Switch: step%3 == 0})
		case 6:
			err = s.DeleteBranch(ctx, name)
		case 7:
			_, err = s.Drop(ctx, ref)
		case 8:
			_, err = s.Prune(ctx)
		}
		if !isGuest {
			for _, commit := range s.Commits() {
				ownersCommits[commit.ID] = ownersCommits[commit.ID] || !slices.Contains(commits, commit)
			}
			for _, name := range []string{"main", "a", "b", "c"} {
				tip := s.Tip(name)
				ownersBranches[name] = !tip.IsZero() && (ownersBranches[name] || !slices.Contains(branches, sandbox.Branch{Name: name, ID: tip}))
			}
			continue
		}
		if err == nil {
			allowed++
		} else if errors.Is(err, syscall.EPERM) {
			refused++
		}
		for _, commit := range commits {
			if ownersCommits[commit.ID] && (s.Kept(commit.ID) == nil || s.MadeBy(s.ID()).Commit(commit.ID)) {
				t.Fatalf("step %d: the guest has dropped or gained %s", step, commit.ID)
			}
		}
		for _, b := range branches {
			if tip := s.Tip(b.Name); ownersBranches[b.Name] && tip != b.ID && (b.Name != before.Branch || !env.Host.Descends(tip, b.ID)) {
				t.Fatalf("step %d: the guest has moved or deleted %s", step, b.Name)
			}
		}
	}
	if allowed < 100 || refused < 40 {
		t.Errorf("%d of the guest's commands were allowed and %d refused, which proves little", allowed, refused)
	}
}
