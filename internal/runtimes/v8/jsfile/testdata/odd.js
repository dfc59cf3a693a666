#!/usr/bin/env node
// Größe 😀: what a reader of tokens could get wrong.
const größe = x => x / 2 / (y => y), r = /[/{(]\/}/g, s = "}{😀", t = `${a => `${b => b}`}}`
if (r) /}/.test(s); else { /{/.test(s) }
const pick = a ? b => b ? 1 : 2 : async c => c, add = a => b => async (c, d = () => 1) => a + b
const chained = x => x
  .trim()
  + 1
let next = () => {}
;[1].map(async x => x)
const o = { class: 1, if(a) { return a }, catch(e) {}, get x() { return 1 }, async *[Symbol.iterator]() {}, "a b"() {},
  function: function* () {}, n: { m() {} } }
o.catch(function () {}); o.class; o?.function(1)
o.if(1)
{ next() }
function allman(a)
{
  switch (a) { case f(1): { break } case a ? 1 : 2: /}/.test(a); default: { for (;;) {} } }
  label: { a++ / 2; a = a[0] / 2 / 3 }
  try {} catch { } finally { }
  return { while(x) {} }
}
class A extends (class {}) { a = () => 1
  #b = 2
  static { if (a) {} }
  static async *for() { for await (const x of y) {} }
  #m()
  {}
}
const B = class extends mixin(A, function () {}) { constructor() { super() } }, C = () => class {}
do { var z = () => ({ a() {} }) } while (0)
z = x => x
