"""Sandboxes wake with the template's kernel, and a fork keeps its variables."""

from e2b import Template
from e2b_code_interpreter import Sandbox

with Sandbox.create() as one, Sandbox.create() as two:
    # A kernel that had started anew would have another context.
    assert one.list_code_contexts() == two.list_code_contexts()
    draws = [box.run_code("import random; random.random()").text for box in (one, two)]
    assert None not in draws and draws[0] != draws[1], draws

    one.run_code("seen = ['before']")
    (fork,) = one.fork()
    with fork:
        assert fork.run_code("seen.append('fork'); seen").results[0].json == ["before", "fork"]
        assert one.run_code("seen").results[0].json == ["before"]

    # A snapshot keeps the kernel, whose cells see the new sandbox's variables.
    with Sandbox.create(one.create_snapshot().snapshot_id, envs={"A": "old", "B": "kept"}) as old:
        assert old.run_code("import os; os.environ['A']").text == "old"
        snapshot = old.create_snapshot().snapshot_id
    with Sandbox.create(snapshot, envs={"A": "new=é\n", "LONG": "x" * 100_000}) as new:
        code = "import os; [os.environ['A'], os.environ['B'], len(os.environ['LONG'])]"
        for context in (None, new.create_code_context()):
            assert new.run_code(code, context=context).results[0].json == ["new=é\n", "kept", 100_000]
        assert new.run_code("seen").results[0].json == ["before"]

# A template on top of it has the same server.
Template.build(Template().from_template("code-interpreter-v1").run_cmd("echo 'answer = 42' >extra.py"), "extended")
with Sandbox.create("extended") as box:
    assert box.run_code("import extra; extra.answer").text == "42"
