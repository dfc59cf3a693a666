// Runs COUNT equal functions, whose names are numbered from FIRST, with WORK times their usual work, and then waits WAIT ms.
const [count, first, work, wait] = process.argv.slice(2).map(Number);

const body = "let x = n; for (let i = 0; i < n; i++) x = (Math.imul(x, 1103515245) + 12345) % 1000003 | 0; return x;";
/** @type {((n: number) => number)[]} */
const functions = Array.from({ length: count }, (_, i) => (0, eval)(`(function generated_${first + i}(n) { ${body} })`));
for (let round = 0; round < 8000 / count; round++) {
  for (const f of functions) f(20000 * work);
}
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, wait);
