# Lists each repository's branches, and commits that the host may have too.
survey() {
	exec >"$out/$n.refs"
	format=$(git config extensions.objectFormat || [ $? = 1 ])
	echo "format ${format:-sha1}"
	git for-each-ref --format='tip %(objectname) %(refname)' refs/heads
	if ! git symbolic-ref -q HEAD >/dev/null; then
		head=$(git rev-parse --verify HEAD)
		echo "tip $head HEAD"
	fi
	seed=$(git rev-parse --git-common-dir)/harness-seed
	[ ! -f "$seed" ] || sed -n -e '/ refs\/heads\//s/^/seed /p' -e '/ HEAD$/s/^/seed /p' "$seed"
	git for-each-ref --count=1000 --sort=-committerdate --format='has %(objectname)' refs/remotes refs/tags || true
	git rev-list --max-count=1000 --ignore-missing --branches HEAD -- | sed 's/^/has /'
}
each survey "$@"
