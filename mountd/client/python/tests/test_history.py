import asyncio
import signal

import anyio
import harness
import pytest
from conftest import SMALL, eventually, names


def test_commit_diff_and_checkout(box):
    box.write("/workspace/a", "one\n")
    one = box.commit("one")
    box.write("/workspace/a", "two\n")
    (change,) = box.diff(paths="/workspace", patch=True)
    assert (change.status, change.path) == ("M", "/workspace/a") and "-one\n+two\n" in change.patch
    two = box.commit("two")
    assert box.log()[:2] == [two, one] and box.log(one)[0] == one
    assert box.diff(two, two) == []
    box.branch("a/b", one)
    assert harness.Branch("a/b", one.id) in box.branches()
    box.checkout("a/b")
    assert box.read("/workspace/a") == "one\n"


def test_merge(box):
    box.write("/workspace/both", "base\n")
    with box.fork() as fork:
        fork.write("/workspace/theirs", "new\n")
        fork.write("/workspace/both", "theirs\n")
        box.write("/workspace/both", "ours\n")
        assert [change.status for change in box.diff(box, fork, paths=["/workspace"])] == ["M", "A"]
        assert box.merge(fork, dry_run=True).conflicts[0].path == "/workspace/both"
        with pytest.raises(harness.ConflictError, match="/workspace/both"):
            box.merge(fork)
        assert (box.read("/workspace/both"), box.read("/workspace/theirs")) == ("ours\n", "new\n")
        box.merge(fork, prefer="theirs")
    assert box.read("/workspace/both") == "theirs\n"


def test_a_merge_tells_what_it_left(box, caplog):
    box.run("rm -rf /workspace")
    with box.fork() as fork:
        fork.write("one", "1")
        assert [change.path for change in box.merge(fork).changes] == ["/root/one"]
        box.run("mkdir /workspace")
        fork.write("two", "2")
        assert "/root/two" in box.merge(fork).elsewhere and "/root/two" in caplog.text


def test_a_transaction_that_passes_keeps_its_work(box):
    with box.transaction():
        box.write("/kept", "yes")
    assert box.read("/kept") == "yes"


def test_ctrl_c_rolls_back_the_machine_and_its_branch(box):
    branch = box.info().branch
    box.write("/state", "uncommitted")
    with pytest.raises(KeyboardInterrupt), box.transaction() as before:
        box.write("/state", "broken")
        box.commit("inside")
        box.branch("elsewhere", switch=True)
        box.run("echo; sleep 600", on_stdout=lambda _: signal.raise_signal(signal.SIGINT))
    assert (box.read("/state"), box.info().branch, box.info().head) == ("uncommitted", branch, before.id)
    box.checkout("-")
    assert box.read("/state") == "broken"


def test_a_detached_sandbox_rolls_back(box):
    box.checkout(box.commit())
    with pytest.raises(StopIteration), box.transaction():
        box.write("/detached", "")
        raise StopIteration
    assert box.info().branch == "" and box.run("test ! -e /detached").ok


@pytest.mark.anyio
@pytest.mark.parametrize("by_scope", [False, True])
async def test_cancelling_rolls_back_and_cleans_up(client, async_box, by_scope):
    before, scope = names(client), anyio.CancelScope()

    async def work():
        with scope:
            async with async_box.transaction(), await async_box.fork():
                stop = scope.cancel if by_scope else task.cancel
                await async_box.run("touch /cancelled; echo; sleep 600", on_stdout=lambda _: stop())

    task = asyncio.create_task(work())
    await asyncio.wait([task])
    assert scope.cancelled_caught if by_scope else task.cancelled()
    assert (await async_box.run("test ! -e /cancelled")).ok
    assert names(client) == before


@pytest.mark.anyio
async def test_cancelling_does_not_cut_a_cleanup_short(client, async_box):
    before = names(client)

    async def leave_forks():
        async with await async_box.forks(2):
            asyncio.current_task().cancel()  # it arrives during the removal

    async def fail():
        async with async_box.transaction():
            await async_box.write("/failed", "")
            asyncio.current_task().cancel()
            raise ValueError

    for work in leave_forks, fail:
        task = asyncio.create_task(work())
        await asyncio.wait([task])
        assert task.cancelled()
    assert names(client) == before and (await async_box.run("test ! -e /failed")).ok


@pytest.mark.anyio
async def test_a_cancelled_create_leaves_nothing(client):
    before = names(client)
    task = asyncio.create_task(harness.AsyncClient().create(**SMALL, setup="sleep 1"))
    await asyncio.to_thread(eventually, lambda: names(client) != before)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and names(client) == before


def test_a_with_block_removes_only_what_it_made(client, box):
    with client.get(box.name), box.fork() as kept, box.fork("gone") as gone:
        kept.keep()
        gone.remove()
        successor = box.fork("gone")
    assert {box.name, kept.name, "gone"} <= names(client)
    kept.remove()
    successor.remove()


def test_a_stopped_sandbox_says_so(box):
    box.stop()
    with pytest.raises(harness.Error, match=r"start it first.*EHOSTDOWN"):
        box.run("true")
    box.start()
    box.pause()
    assert box.info().state == "paused" and box.run("true").ok
