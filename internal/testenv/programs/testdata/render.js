// Renders the Markdown files of the installed packages with marked, as many times as its argument says.
const fs = require("node:fs");
const { marked } = require("marked");

const files = ["marked/README.md", "marked/LICENSE.md", "marked/man/marked.1.md", "typescript/README.md",
  "typescript/SECURITY.md"];
const pages = files.map((file) => fs.readFileSync(`${__dirname}/node_modules/${file}`, "utf8"));

function render(rounds) {
  let length = 0;
  for (let i = 0; i < rounds; i++) {
    for (const page of pages) length += marked.parse(page).length;
  }
  return length;
}

console.log(render(Number(process.argv[2])));
