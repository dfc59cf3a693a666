const { strictEqual } = require("assert");
const { test } = require("node:test");
const { Worker } = require("worker_threads");

test("a worker adds", (_, done) => {
  new Worker("require('worker_threads').parentPort.postMessage(1 + 1)", { eval: true }).on("message", (sum) => {
    strictEqual(sum, 2);
    done();
  });
});
