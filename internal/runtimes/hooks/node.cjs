// V8 creates its dump and its log in the working directory, and NODE_OPTIONS cannot
// name another. This takes them away before the program starts. Any node must parse it.
"use strict";

/** The switch, whose path to this file passes through the recording's folder. */
const SWITCH =
  /(?:(?:--perf-prof )?--perf-basic-prof --interpreted-frames-native-stack )?--require[ =]"?(\S+)\/\.\.\/perfspewd-\S+\/node\.cjs"? ?/;

/** What switchNode puts on the command line in a read-only folder. */
const ARGUMENTS = "--perf-basic-prof --interpreted-frames-native-stack --no-logfile-per-isolate --logfile=+".split(" ");

/** Deno and Bun read NODE_OPTIONS too, and Deno asks the user before any access. */
const fs = process.versions.deno || process.versions.bun ? null : require("fs");

/**
 * The program runs on whatever goes wrong here.
 * @template T
 * @param {() => T} step
 * @returns {T | undefined}
 */
function attempt(step) {
  try {
    return step();
  } catch (_) {
    return undefined;
  }
}

/**
 * @param {number} pid
 * @returns {Map<string, string>} The paths of V8's open files, by their kind: jit, perf or isolate.
 */
function filesOf(pid) {
  const own = new RegExp(`/(jit|perf|isolate)-(?:0x[0-9a-f]+-)?${pid}(?:\\.dump|\\.map|-v8\\.log)(?: \\(deleted\\))?$`);
  const folder = `/proc/${pid === process.pid ? "self" : pid}/fd`;
  const files = new Map();
  for (const fd of fs.readdirSync(folder)) {
    const match = own.exec(attempt(() => fs.readlinkSync(`${folder}/${fd}`)));
    if (match) files.set(match[1], match.input);
  }
  return files;
}

/** @param {string} path */
function touch(path) {
  fs.closeSync(fs.openSync(path, "wx"));
}

/**
 * Waits for record to take a dump that is on another file system.
 * @param {string} request
 */
function ask(request) {
  touch(request);
  const never = new Int32Array(new SharedArrayBuffer(4));
  for (let ms = 0; ms < 1000 && fs.existsSync(request); ms++) Atomics.wait(never, 0, 0, 1);
}

/**
 * @param {number} pid
 * @param {string} dumps The recording's folder, which is gone once it has ended.
 * @param {string} flags The user's own.
 * @returns {Map<string, string>} The files that there were.
 */
function tidy(pid, dumps, flags) {
  const wanted = {
    jit: /--perf[-_]prof\b/.test(flags),
    perf: /--perf[-_]basic[-_]prof/.test(flags),
    isolate: /(?:^| )--(?:prof|ll[-_]prof|log|perf[-_])/.test(flags),
  };
  const files = filesOf(pid);
  // A folder of its own, as a later process may get the same pid. Its name begins with the monotonic time.
  const folder = files.size > 0 && attempt(() => fs.mkdtempSync(`${dumps}/${process.hrtime.bigint()}-`));
  for (const [kind, path] of files) {
    if (wanted[kind] || path.startsWith(dumps)) continue;
    try {
      if (folder && kind !== "isolate") fs.renameSync(path, folder + path.slice(path.lastIndexOf("/")));
      else fs.unlinkSync(path);
    } catch (error) {
      if (error.code === "EXDEV" && kind === "jit" && fs.existsSync(path)) attempt(() => ask(`${dumps}/take-${pid}`));
    }
  }
  // Each worker would create a log. The + stands for a file without a name.
  if (pid === process.pid && !wanted.isolate) require("v8").setFlagsFromString("--no-logfile-per-isolate --logfile=+");
  return files;
}

/** Where a code cache holds the hash of V8's flags (SerializedCodeData). */
const HASH = 12;

/**
 * V8 rejects a code cache that was made with other flags, although ours change no bytecode.
 * So caches cross the vm module with the hash that they would have without us.
 * @param {string} options The user's own NODE_OPTIONS.
 */
function shareCodeCaches(options) {
  const vm = require("vm");
  const { Script, compileFunction } = vm;
  const { createCachedData } = Script.prototype;
  const ours = flagsHash();
  /** @type {number | undefined} */
  let known;
  const theirs = () => {
    if (known === undefined) {
      const NODE_OPTIONS = `--require ${__filename} ${options}`;
      const env = Object.assign({}, process.env, { NODE_OPTIONS, PERFSPEW_HASH: "1" });
      const flags = process.execArgv.filter((flag) => !flag.startsWith("--inspect"));
      known = parseInt(require("child_process").spawnSync(process.execPath, flags, { env }).stdout, 10) || ours;
    }
    return known;
  };
  /** @type {(cache: Buffer) => Buffer} */
  const outward = (cache) => {
    if (cache.length > HASH + 4 && cache.readUInt32LE(HASH) === ours) cache.writeUInt32LE(theirs(), HASH);
    return cache;
  };
  /** @type {<T>(args: unknown[], at: number, compile: (args: unknown[]) => T) => T} */
  const crossing = (args, at, compile) => {
    const view = args[at] && args[at].cachedData;
    if (ArrayBuffer.isView(view) && view.byteLength > HASH + 4) {
      const cachedData = Buffer.from(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
      if (cachedData.readUInt32LE(HASH) === theirs()) cachedData.writeUInt32LE(ours, HASH);
      args[at] = Object.create(args[at], { cachedData: { value: cachedData } });
    }
    const compiled = compile(args);
    if (compiled.cachedDataProduced) outward(compiled.cachedData);
    return compiled;
  };
  vm.Script = new Proxy(Script, {
    construct: (_, args, target) => crossing(args, 1, (all) => Reflect.construct(Script, all, target)),
  });
  vm.compileFunction = new Proxy(compileFunction, {
    apply: (_, self, args) => crossing(args, 2, (all) => compileFunction.apply(self, all)),
  });
  Object.defineProperty(Script.prototype, "createCachedData", {
    value: new Proxy(createCachedData, { apply: (_, self) => outward(createCachedData.call(self)) }),
    writable: true,
    configurable: true,
  });
}

/** @returns {number} */
function flagsHash() {
  return new (require("vm").Script)("").createCachedData().readUInt32LE(HASH);
}

function start() {
  if (process.env.PERFSPEW_HASH) {
    fs.writeSync(1, String(flagsHash()));
    process.reallyExit(0);
  }
  delete require.cache[__filename];
  const [, dumps] = SWITCH.exec(process.env.NODE_OPTIONS);
  const options = process.env.NODE_OPTIONS.replace(new RegExp(SWITCH, "g"), "");
  // A worker refuses V8's flags, and a program may hand it these.
  const direct = ARGUMENTS.every((flag, i) => process.execArgv[i] === flag);
  if (direct) process.execArgv.splice(0, ARGUMENTS.length);

  const flags = `${options} ${process.execArgv.join(" ")}`;
  // A worker's process has no abort, and its main thread has done this.
  const files = process.abort.disabled ? new Map() : tidy(process.pid, dumps, flags);
  // V8's own sampler would look for interpreted frames under a lock that the thread it interrupts may hold.
  if (/(?:^| )--(?:cpu[-_])?prof(?: |$)/.test(flags)) {
    require("v8").setFlagsFromString("--no-interpreted-frames-native-stack");
  }
  shareCodeCaches(options);
  // Under --watch, the parent loads no hook.
  if (process.env.WATCH_REPORT_DEPENDENCIES) attempt(() => tidy(process.ppid, dumps, options));
  if (!fs.existsSync(dumps)) {
    process.env.NODE_OPTIONS = options;
  } else if (files.has("perf") && !files.has("jit")) {
    const note = direct || files.has("isolate") ? "node-without-dump" : "node-printed-log";
    attempt(() => touch(`${dumps}/${note}`));
  }
}

if (fs) attempt(start);
