# A guest has a repository of its own, and only its commits reach the host's.
export GIT_CONFIG_GLOBAL=$WORK/gitconfig HARNESS_SANDBOX=$BOX
git config --global init.defaultBranch main
git config --global protocol.file.allow always
repository() {
	git init -q "$1"
	git -C "$1" config user.name Ada
	git -C "$1" config user.email ada@example.invalid
	seq 40 >"$1/f"
	git -C "$1" add f
	git -C "$1" commit -qm "$1"
}
inside() { harness exec -- sh -ec "$1" </dev/null; }
# own lists the files of the host's git folder that are the user's alone.
own() { find p/.git -type f ! -path '*/objects/pack/*' ! -path '*/harness/*' ! -name index -exec cksum {} + | sort; }

repository lib
repository p
git -C p submodule -q add ../lib
git -C p commit -qm lib
git -C p branch stale
git -C p pack-refs --all
git -C p remote add origin https://ada:SECRET@example.invalid/p.git
git -C p config http.extraHeader 'Authorization: SECRET'
echo '# SECRET' >p/.git/hooks/pre-push
echo SECRET >>p/f
git -C p stash -q

# A linked worktree with a submodule and unfinished work needs no set-up.
git -C p worktree add -q ../side -b feature
git -C side submodule -q update --init
echo staged >side/staged
git -C side add staged
echo edit >>side/f
echo new >side/untracked
harness create "$BOX" --net none --workspace side >/dev/null
is "$(inside 'git status -sb; git submodule status')" "$(git -C side status -sb && git -C side submodule status)"
is "$(inside 'grep -r SECRET .git || git cat-file --batch-all-objects --batch | grep -a SECRET || echo none')" none

# Housekeeping, settings and hooks stay in the guest.
git -C p branch -qD stale
before=$(own)
inside "git -C lib checkout -qb fix; echo fix >>lib/f; git -C lib commit -qam fix; git commit -qam work
	git branch -qD main; git gc -q
	mkdir -p .git/hooks; printf '#!/bin/sh\ntouch $WORK/ran\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
	git config core.pager 'touch $WORK/ran'; git config core.fsmonitor 'touch $WORK/ran; false'"
harness sync >/dev/null
is "$(own)" "$before"
is "$(git -C p log -1 --format='%an %s' "harness/$BOX/feature") $(tail -n 1 side/lib/f)" 'Ada work fix'
is "$(git -C side/lib rev-parse "harness/$BOX/fix")" "$(git -C p rev-parse "harness/$BOX/feature:lib")"
git -C side status >/dev/null
git -C side commit -qam mine
not test -e ran
inside 'git config --unset core.fsmonitor; rm .git/hooks/pre-commit'

# A commit that changes no file is fetched too, and the one that it replaces stays.
first=$(git -C p rev-parse "harness/$BOX/feature")
inside 'git commit -q --amend -m amended'
harness sync -n >/dev/null
is "$(git -C p rev-parse "harness/$BOX/feature")" "$first"
harness sync >/dev/null
is "$(git -C p log -1 --format=%s "harness/$BOX/feature")" amended
is "$(git -C p rev-parse "refs/harness/kept/$BOX/$first")" "$first"

# A commit that would write into .git is refused each time, and holds up no later one.
inside 'tree=$(printf "100644 blob %s\t.git\n" "$(git rev-parse HEAD:f)" | git mktree); git branch bad "$(git commit-tree -m bad "$tree")"'
for _ in 1 2; do has "$(harness sync 2>&1 || true)" hasDotgit; done
not git -C p rev-parse -q --verify "harness/$BOX/bad"
inside 'git branch -qD bad; git commit -q --allow-empty -m later'
harness sync >/dev/null
is "$(git -C p log -1 --format=%s "harness/$BOX/feature")" later
git -C p fsck --no-dangling
harness rm

# Closing fetches, and does not destroy what no fetch brings.
harness create "$BOX" --net none --workspace p --persist workspace >/dev/null
inside 'git checkout -qb aside; echo aside >g; git add g; git commit -qm aside; git checkout -q main; echo more >>f; git stash -q'
has "$(harness close 2>&1 || true)" 'a stash in /workspace'
inside 'git stash drop -q'
harness close >/dev/null
not test -e "$H/$BOX"
is "$(git -C p show "harness/$BOX/aside:g")" aside

# An image without git takes a repository too.
harness create "$BOX" --image busybox --memory 256M --disk 1G --net none --workspace p >/dev/null
inside 'echo last >>f'
harness sync >/dev/null
is "$(tail -n 1 p/f)" last
