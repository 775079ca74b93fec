"""Runs the examples of docs/python.md. A text block is what the example before it prints."""

import re
from pathlib import Path

import harness

PAGE = (Path(__file__).parents[4] / "docs/python.md").read_text().partition("\n## Inspect AI")[0]
FIRST, *OTHERS = re.findall(r"```python\n(.*?)```\n\n(?:```text\n(.*?)```)?", PAGE, re.DOTALL)


def test_the_first_example_gets_its_memory_back_on_a_vm(capsys):
    code, printed = FIRST
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_the_other_examples(box, capsys):
    assert len(OTHERS) == PAGE.count("```python") - 1
    box.set(harness="scripted")
    box.set_secret("SCRIPTED_KEY", "sk-real")
    for code, printed in OTHERS:
        exec(code, {"harness": harness, "box": box})
        assert capsys.readouterr().out == printed
