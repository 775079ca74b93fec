# Runs the README's round trip of a project as written.
trap 'cd "$WORK"; harness shutdown -q 2>/dev/null' EXIT
root=$E2E/../..
sed -n '/^## Your project/,/^## Many at once/p' "$root/README.md" | sed -n '/^```sh$/,/^```$/p' | grep -v '^```' >block.sh
export TMPDIR=$WORK GIT_CONFIG_GLOBAL=$WORK/gitconfig GIT_PAGER=cat
printf '[user]\nname=Test\nemail=test@example.invalid\n' >gitconfig
git init -q checkout
cp -r "$root"/{README.md,.gitignore,docs,cmd} checkout
cd checkout
git add -A
git commit -qm one

. ../block.sh </dev/null >"$WORK/out" 2>"$WORK/said"
has "$(cat "$WORK/said")" 'left out 1 ignored file (11 B): ".env"'
has "$(cat "$WORK/said")" "sandbox demo, folder $PWD"
for line in 'M  README.md' '+# harness, from the host' '+From the guest.' 'Sign the README'; do
	grep -qxF -- "$line" "$WORK/out" || fail "the output lacks $line"
done
is "$(git diff --numstat | xargs) $(git log --format=%s) $(cat .env)" '1 1 README.md one KEY=secret'
