// Writes a code cache, or prints whether V8 takes the one that was written.
const fs = require("fs");
const vm = require("vm");

const [verb, file] = process.argv.slice(2);
const source = "(function add(a, b) { return a + b; })(1, 2)";
if (verb === "write") {
  fs.writeFileSync(file, new vm.Script(source).createCachedData());
} else {
  const script = new vm.Script(source, { cachedData: fs.readFileSync(file) });
  console.log("rejected:", script.cachedDataRejected, script.runInThisContext(), script instanceof vm.Script);
}
