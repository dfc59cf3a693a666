// Usage: node costliest.js FILE
// Prints the 20 costliest functions, by total time, of a profile from node --cpu-prof.
// Shares are of the samples that have JavaScript on their stack.
"use strict";
const fs = require("node:fs");
const { SourceMap } = require("node:module");
const { fileURLToPath, pathToFileURL } = require("node:url");

/** @typedef {{functionName: string, url: string, lineNumber: number, columnNumber: number}} Frame */
/** @type {{nodes: {id: number, callFrame: Frame, children?: number[]}[], samples: number[]}} */
const profile = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));

/** @param {Frame} frame @returns {string} */
function identify({ functionName, url, lineNumber, columnNumber }) {
  let file = url.startsWith("file:") ? fileURLToPath(url) : url;
  if (lineNumber > 0 && fs.existsSync(`${file}.map`)) {
    const map = new SourceMap(JSON.parse(fs.readFileSync(`${file}.map`, "utf8")));
    const origin = map.findEntry(lineNumber, columnNumber);
    file = fileURLToPath(new URL(origin.originalSource, pathToFileURL(file)));
    lineNumber = origin.originalLine;
  }
  return `${functionName || "(anonymous)"} ${file}:${lineNumber + 1}`;
}

/** @type {Map<string, string>} */
const identified = new Map();
/** @type {Map<number, Set<string>>} */
const stacks = new Map([[profile.nodes[0].id, new Set()]]);
const nodes = new Map(profile.nodes.map((node) => [node.id, node]));
for (const [id, stack] of stacks) {
  for (const child of nodes.get(id).children ?? []) {
    const frame = nodes.get(child).callFrame, key = JSON.stringify(frame);
    if (frame.url && !identified.has(key)) identified.set(key, identify(frame));
    stacks.set(child, frame.url ? new Set(stack).add(identified.get(key)) : stack);
  }
}

const samples = profile.samples.map((id) => stacks.get(id)).filter((stack) => stack.size > 0);
/** @type {Map<string, number>} */
const shares = new Map();
for (const stack of samples) for (const name of stack) shares.set(name, (shares.get(name) ?? 0) + 100 / samples.length);
const costliest = [...shares].sort((a, b) => b[1] - a[1]).slice(0, 20);
console.log(JSON.stringify(costliest.map(([name, share]) => ({ name, share }))));
