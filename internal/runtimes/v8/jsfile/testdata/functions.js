// Usage: node functions.js TYPESCRIPT FILE
// Prints "start end line column lastLine" for each function and class of FILE, as TypeScript's parser sees them.
"use strict";

/** @type {typeof import("typescript")} */
const ts = require(process.argv[2]);
const text = require("node:fs").readFileSync(process.argv[3], "utf8");
const file = ts.createSourceFile(process.argv[3], text, ts.ScriptTarget.Latest);

/** @type {number[][]} */
const ranges = [];
/** @param {import("typescript").Node} node */
function visit(node) {
  if (ts.isArrowFunction(node)) ranges.push([node.getStart(file), node.end]);
  else if (ts.isClassLike(node)) ranges.push([text.indexOf("class", node.modifiers?.end ?? node.getStart(file)),
    node.end]);
  else if (ts.isFunctionLike(node) && node.body) ranges.push([node.parameters.pos - 1, node.end]);
  ts.forEachChild(node, visit);
}
visit(file);
const rows = ranges.sort((a, b) => a[0] - b[0]).map(([start, end]) => {
  const { line, character } = file.getLineAndCharacterOfPosition(start);
  return [start, end, line + 1, character + 1, file.getLineAndCharacterOfPosition(end).line + 1].join(" ");
});
console.log(rows.join("\n"));
