// Spins in generated code, below a chain that is known exactly.
function hot(seed) {
  for (let i = 0; i < 100000; i++) seed = (Math.imul(seed, 33) ^ i) & 0xffff;
  return seed;
}

function work(seed) {
  return hot(seed) + 1;
}

function outer(seconds) {
  let seed = 1;
  while (process.cpuUsage().user < seconds * 1e6) seed = work(seed);
  return seed;
}

console.log(process.pid);
outer(process.cpuUsage().user / 1e6 + Number(process.argv[2]));
