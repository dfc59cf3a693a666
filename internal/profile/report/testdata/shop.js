// A program with one hot line, in a function that has two callers.
function checksum(rounds) {
  let sum = 1;
  for (let i = 1; i < rounds; i++) {
    sum = (((sum * 31 + i) % 1000003) * 17) % 999983; // hot
  }
  return sum;
}

function order() {
  return checksum(20000) + 1;
}

function refund() {
  return checksum(10000) - 1;
}

let all = 0;
for (let i = 0; i < 1500; i++) all += order() + refund();
console.log(all);
