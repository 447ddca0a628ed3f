// Keeps Buffers through a package, says so, and waits for the end of its input.
const { copyOf } = require("uploads");
const kept = [];

function keepUpload() {
  kept.push(copyOf(100000));
}

for (let i = 0; i < 500; i++) keepUpload();
console.log("ready");
process.stdin.resume();
