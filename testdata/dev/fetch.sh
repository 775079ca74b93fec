# Makes the current folder a git repository of two published projects, beside the
# packages that their tests need. It runs on the host, which has a network.
set -euo pipefail
exec >&2
pip=(python3 -m pip download --quiet --disable-pip-version-check --no-deps --dest wheels)

# MarkupSafe has a C extension.
"${pip[@]}" --no-binary markupsafe markupsafe==3.0.2
"${pip[@]}" --only-binary :all: pytest==8.3.4 iniconfig==2.0.0 packaging==24.2 pluggy==1.5.0 setuptools==75.8.0 pip==25.0
mkdir python node
tar -xzf wheels/markupsafe-3.0.2.tar.gz -C python --strip-components 1 --no-same-owner

npm pack --loglevel error minimist@1.2.8
tar -xzf minimist-1.2.8.tgz -C node --strip-components 1 --no-same-owner
(
	cd node
	# Its tests need only tape, and not the one that Debian's npm brings.
	npm pkg delete devDependencies scripts
	npm pkg set 'scripts.test=node_modules/.bin/tape test/*.js'
	npm install --loglevel error --ignore-scripts --no-audit --omit-lockfile-registry-resolved=false --cache ../npm-cache \
		--before 2020-07-01 --save-dev --save-exact tape@3.6.1
	rm -r node_modules
)

git init -q
git add -A
git -c user.name=Test -c user.email=test@example.invalid commit -qm 'Add the projects'
