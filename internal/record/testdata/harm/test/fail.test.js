const { test } = require("node:test");

test("this one fails", () => {
  throw new Error("as it should");
});
