# Inspect AI, with the Python package's extra as its sandbox.
# packages: python
PYTHON=$PACKAGES/python/bin/python
. "$HERE/install.bash"
export XDG_DATA_HOME=$WORK/data
unset PYTHONDONTWRITEBYTECODE # Inspect is slow to compile
echo 'no_spare = true' >>"$HARNESS_HOME/config.toml"
start_daemon
pytest "$HERE"
is "$(harness ls -q)" ''
