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

# A template on top of it has the same server.
Template.build(Template().from_template("code-interpreter-v1").run_cmd("echo 'answer = 42' >extra.py"), "extended")
with Sandbox.create("extended") as box:
    assert box.run_code("import extra; extra.answer").text == "42"
