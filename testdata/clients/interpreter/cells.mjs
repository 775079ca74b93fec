// Results, streams and contexts, through the JavaScript SDK, whose JSON has no NaN.
import assert from 'node:assert/strict'
import { Sandbox } from '@e2b/code-interpreter'

const box = await Sandbox.create()
try {
  const heard = []
  const execution = await box.runCode("import os; print(os.environ['A']); [1, float('nan')]", {
    envs: { A: 'a' },
    onStdout: (message) => heard.push(message.line),
  })
  assert.equal(heard.join(''), 'a\n')
  assert.deepEqual(execution.results[0].json, [1, null])

  const context = await box.createCodeContext()
  assert.equal((await box.runCode('os', { context })).error.name, 'NameError')
  await assert.rejects(box.runCode('1', { language: 'r' }), /501/)
} finally {
  await box.kill()
}
