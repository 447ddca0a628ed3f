// Has thousands of compressions under way at once, and then rests until the end of its input.
const { deflate } = require("zlib");
const { promisify } = require("util");

const jobs = Array.from({ length: 3000 }, (_, number) => promisify(deflate)(`entry ${number}`));
Promise.all(jobs.splice(0)).then(() => setTimeout(() => {
  gc();
  setTimeout(() => console.log("ready"), 100);
}));
process.stdin.resume();
