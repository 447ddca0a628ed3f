// Keeps Buffers through a package, at 5 MB a second for a minute, until the end of its input.
const { copyOf } = require("uploads");
const kept = [];

function keepUpload() {
  if (kept.length < 3000) kept.push(copyOf(100000));
}

setInterval(keepUpload, 20).unref();
console.log("ready");
process.stdin.resume();
