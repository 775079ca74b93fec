#!/bin/sh
# usage: stage.sh DIR PREFIX
# Run from the top of the checkout. Puts into DIR the files that belong in PREFIX.
set -eu
umask 022
dir=$1 prefix=$2
here=$(dirname "$0")

install -D -t "$dir/bin" bin/harness bin/harness-guest

# These keep the paths that they have in the checkout, so that links between them hold.
for file in README.md docs/*.md mountd/internal/feature/agent/catalog/builtin/*.toml; do
	install -D -m 644 "$file" "$dir/share/doc/harness/$file"
done

# Users install the Python package from this folder.
python=mountd/client/python
install -D -m 644 -t "$dir/share/harness/python" $python/pyproject.toml
install -D -m 644 -t "$dir/share/harness/python/src/harness" $python/src/harness/*.py $python/src/harness/py.typed

mkdir -p "$dir/share/man/man1" "$dir/lib/systemd/system"
bin/harness manual "$dir/share/man/man1"
sed "s|@PREFIX@|$prefix|" "$here/harness.service" >"$dir/lib/systemd/system/harness.service"

# Debian's zsh looks in one folder for what packages bring, and in another for the rest.
zsh=site-functions
[ "$prefix" != /usr ] || zsh=vendor-completions
install -D -m 644 "$here/../completion/harness.bash" "$dir/share/bash-completion/completions/harness"
install -D -m 644 "$here/../completion/harness.zsh" "$dir/share/zsh/$zsh/_harness"
install -D -m 644 "$here/../completion/harness.fish" "$dir/share/fish/vendor_completions.d/harness.fish"
