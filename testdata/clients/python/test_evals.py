"""Whole evals, with Inspect's mock model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from harness.inspect import Config, HarnessSandbox
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import solver
from inspect_ai.util import ExecRemoteAwaitableOptions, SandboxEnvironmentSpec, sandbox


def repeat_the_tool(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mock", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("mock", "bash", {"command": "cat flag.txt; uname -r"})
    output.usage = ModelUsage()  # or Inspect would fetch a tokenizer
    return output


def test_the_task_of_the_docs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/python.md").read_text().partition("\n## Inspect AI")[2]
    (tmp_path / "flag.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "harness.toml").write_text('backend = "container"\n')
    monkeypatch.chdir(tmp_path)
    (log,) = eval("flag.py", get_model("mockllm/model", custom_outputs=repeat_the_tool), epochs=2, display="none")
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert all(sample.output.completion == f"walrus{os.uname().release}\n" for sample in log.samples)


@solver
def roll_back():
    async def solve(state, generate):
        box = sandbox().as_type(HarnessSandbox).box
        with pytest.raises(harness.CommandError):
            async with box.transaction():
                await box.run("rm prepared; false")
        # This goes through the tools that Inspect puts into the sandbox.
        ran = await sandbox().exec_remote(["cat", "prepared"], ExecRemoteAwaitableOptions(), stream=False)
        state.output = ModelOutput.from_content("mock", ran.stdout)
        return state

    return solve


def test_samples_start_from_a_commit_and_can_be_cleaned_up_later(tmp_path):
    client = harness.Client()
    with client.create("prepared", backend="container") as prepared:
        prepared.write("prepared", "once")
        prepared.commit()
        spec = SandboxEnvironmentSpec("harness", Config(image="prepared@main", backend="container", env={"A": "b"}))
        task = Task([Sample("")], solver=roll_back(), sandbox=spec, name="later")
        (log,) = eval(task, "mockllm/model", log_dir=str(tmp_path), display="none", sandbox_cleanup=False)
        assert log.status == "success", log.error
        assert log.samples[0].output.completion == "once"
        assert read_eval_log(log.location).eval.sandbox == spec
        (left,) = client.sandboxes({"inspect": "later"})
        assert client.request("GET", f"/sandboxes/{left.id}/settings")["net"] == "none"
        # A new process finds the sandbox by the package's entry point alone.
        subprocess.run([Path(sys.executable).with_name("inspect"), "sandbox", "cleanup", "harness"], check=True)
        assert client.sandboxes({"inspect": None}) == [] and prepared.info().state == "running"
