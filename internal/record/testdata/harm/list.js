// Prints what a program sees, also with a worker and a child running.
const { readdirSync } = require("fs");
const { Worker } = require("worker_threads");
const { spawnSync } = require("child_process");

const list = () => console.log(readdirSync(".").join(" "));
list();
console.log(process.execArgv, Object.keys(require.cache).length);
console.log(String(spawnSync(process.execPath, ["-p", "fs.readdirSync('.').length"], { env: { ...process.env } }).stdout));
new Worker("", { eval: true, execArgv: process.execArgv }).on("online", list);
