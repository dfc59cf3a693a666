/** @param {number} n */
function hot(n) {
  let x = n;
  for (let i = 0; i < n; i++) {
    x = ((Math.imul(x, 1103515245) + 12345) % 1000003) % (n + 7) % (n + 5) % (n + 3) % (n + 1) | 0; // hot
  }
  return x;
}

let sum = 0;
for (let i = 0; i < (process.argv[2] === "briefly" ? 150 : 1500); i++) sum += hot(20000);
console.log("started");
if (process.argv[2] === "crash") process.kill(process.pid, "SIGKILL");
while (process.argv[2] === "forever") sum += hot(20000);
