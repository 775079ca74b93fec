# A new index has no stat data, and git's plumbing takes that for changed files.
refresh() { GIT_OPTIONAL_LOCKS=1 git update-index -q --unmerged --ignore-submodules --refresh >/dev/null; }
each refresh "$@"
