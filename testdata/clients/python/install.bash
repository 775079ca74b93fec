# The tests get the Python package as its users do: built and installed from its path.
# $PYTHON is that of the pinned packages.
PACKAGE=$E2E/../../mountd/client/python
"$PYTHON" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$WORK/site" "$PACKAGE"
export PYTHONPATH=$WORK/site

pytest() { "$PYTHON" -m pytest -q -p no:cacheprovider --basetemp "$WORK/pytest" "$@"; }
