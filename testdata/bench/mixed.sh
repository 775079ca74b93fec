#!/bin/sh
# The mixed job of the benchmarks, for the image dev: it commits and byte-compiles
# some Python packages, builds 8 small C programs, and runs 300 pytest cases.
set -eu
export PYTHONPATH=/opt/job HOME=/root PATH=/usr/bin:/bin
work=$(mktemp -d /root/work.XXXXXX)
cd "$work"

mkdir packages
tar -cC /opt/job --exclude __pycache__ _pytest pluggy iniconfig packaging | tar -xC packages
git init -q
git add -A
git -c user.name=bench -c user.email=bench@example.invalid commit -qm packages
python3 -m compileall -q packages

cat >sum.c <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
	long sum = 0;
	for (int i = 1; i <= COUNT; i++)
		sum += i;
	printf("%ld\n", sum);
	return 0;
}
END
for count in 1 2 3 4 5 6 7 8; do
	gcc -O2 -DCOUNT=$count -o sum$count sum.c
	[ "$(./sum$count)" = $((count * (count + 1) / 2)) ]
done

cat >test_files.py <<'END'
import json

import pytest


@pytest.mark.parametrize("count", range(300))
def test_round_trip(count):
    assert json.loads(json.dumps(list(range(count)))) == list(range(count))
END
python3 -m pytest -q test_files.py | grep -o '^300 passed'

cd /
rm -rf "$work"
