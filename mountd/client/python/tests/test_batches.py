import signal
from datetime import timedelta

import harness
import pytest
from conftest import eventually, names


def test_forks(client, box):
    before = names(client)
    with box.forks(2, ttl=timedelta(hours=1), labels={"run": "a=b &c"}) as forks:
        assert [fork.id for fork in client.sandboxes({"run": "a=b &c"})] == [fork.id for fork in forks]
        assert client.sandboxes({"run": "other"}) == [] and len(client.sandboxes({"run": None})) == 2
        info = forks[0].info()
        assert info.labels == {"run": "a=b &c"} and info.expires_at - info.created_at >= timedelta(minutes=59)
        assert forks[0].stats().memory_used > 0
        forks[1].keep()
    assert names(client) == before | {forks[1].name}
    forks[1].remove()


def test_map(client, box):
    before, seen = names(client), []
    inputs = ["it's\x85\u2028", "wrong"]
    outcomes = box.map("tee /answer", inputs, score="grep it /answer", keep="passed", on_result=seen.append)
    assert [(o.index, o.stdout.rstrip("\n"), o.passed, o.kept, o.score.exit_code) for o in outcomes] == [
        (1, inputs[0], True, True, 0),
        (2, inputs[1], False, False, 1),
    ]
    assert len(seen) == 2 and names(client) == before | {outcomes[0].sandbox}
    client.get(outcomes[0].sandbox).remove()
    (outcome,) = box.map("id -u", 1, user="7", score="id -u", score_user="8")
    assert (outcome.stdout, outcome.score.stdout) == ("7\n", "8\n")
    assert [o.stdout for o in box.map("echo $HARNESS_INPUT", [1, 2.5])] == ["1\n", "2.5\n"]
    with pytest.raises(TypeError, match="dict"):
        box.map("true", [{}])
    assert box.map("true", []) == []
    with pytest.raises(TypeError):
        box.map("true", "a text")
    with pytest.raises(harness.Error, match="nowhere"):
        box.map("true", 1, ref="nowhere")


def test_an_interrupted_map_leaves_nothing(client, box):
    before = names(client)
    with pytest.raises(KeyboardInterrupt):
        script = "[ $HARNESS_INDEX = 1 ] || sleep 600"
        box.map(script, 2, parallel=2, on_result=lambda _: signal.raise_signal(signal.SIGINT))
    eventually(lambda: names(client) == before)


@pytest.mark.anyio
async def test_bisect(async_box):
    commits = []
    for number in range(4):
        await async_box.write("/number", str(number))
        commits.append(await async_box.commit())
    found = await async_box.bisect(commits[0], commits[3], "test $(cat /number) -lt 2")
    assert found.first_bad.id == commits[2].id
    assert (commits[1].id, "good") in [(trial.commit.id, trial.verdict) for trial in found.trials]
