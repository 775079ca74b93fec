"""A CodeAgent with executor_type="e2b". Only its model is ours."""

from smolagents import ChatMessage, CodeAgent, LogLevel, Model, tool

CELLS = [
    "import os, pandas\ntotal = int(pandas.Series(prices).sum())\nprint('in', os.getcwd())\ntotal",
    "total / 0",
    "import PIL.Image\npicture = PIL.Image.new('RGB', (total, 2), 'red')\npicture",
    "final_answer({'total': double(total), 'tags': {'é'}, 'picture': picture})",
]


class Scripted(Model):
    """Answers with each cell in turn."""

    cells = iter(CELLS)

    def generate(self, messages, **options):
        return ChatMessage(role="assistant", content=f"<code>\n{next(self.cells)}\n</code>")


@tool
def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: What to double.
    """
    return 2 * number


with CodeAgent(
    tools=[double],
    model=Scripted(),
    additional_authorized_imports=["pandas"],
    executor_type="e2b",
    executor_kwargs={"timeout": 1800},
    verbosity_level=LogLevel.OFF,
) as agent:
    answer = agent.run("Follow the script.", additional_args={"prices": [1, 20]}, max_steps=len(CELLS))
    _, printed, failed, drawn, last = agent.memory.steps
    assert "in /home/user" in printed.observations and printed.action_output == "21", printed
    assert "ZeroDivisionError" in failed.error.message, failed
    assert drawn.action_output.size == (21, 2), drawn
    assert last.error is None, last
    assert answer.pop("picture").getpixel((20, 1)) == (255, 0, 0)
    assert answer == {"total": 42, "tags": {"é"}}, answer

    # smolagents has run pip for these, and takes no notice if that fails. It needs no index.
    packages = agent.python_executor.installed_packages
    assert sorted(packages) == ["numpy", "pandas", "pillow"], packages
    said = agent.python_executor(f"!pip install {' '.join(packages)}\nprint('status ' + str(_exit_code))").logs
    assert "status 0" in said and all(f"already satisfied: {name}" in said for name in packages), said
