// A cell as an async function whose top-level declarations are globals, so that they last and can be made again.
// V8's own `replMode` was rejected: it cannot turn a `let` into a `const`, and one `const input` hides `input` for good.
"use strict";
const acorn = require("internal/deps/acorn/acorn/dist/acorn");

const OPTIONS = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
const CLOSED = /^(Arrow)?Function|^Class/;

function* inner(node) {
  yield* Object.values(node).flat().filter((value) => value?.type);
}

function namesIn(pattern) {
  if (pattern.type === "Identifier") return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return parts.filter(Boolean).flatMap(namesIn);
}

/**
 * Every line keeps its number. Returns `body`, the `names` that it declares, the `hoisted` functions to evaluate first,
 * and the sources of its `definitions`, which close over nothing but globals.
 */
function compile(source) {
  const [edits, names, hoisted, definitions] = [[], [], [], []];
  const text = (node) => source.slice(node.start, node.end);
  const breaks = (from, to) => source.slice(from, to).replace(/[^\n]/g, "");
  const replace = (start, end, by) => edits.push([start, end, by + breaks(start, end)]);
  const insert = (at, what) => replace(at, at, what);

  function guardAwaits(node) {
    if (/Function/.test(node.type)) return;
    if (node.type === "AwaitExpression") insert(node.start + "await".length, " $cell(");
    for (const child of inner(node)) guardAwaits(child);
    if (node.type === "AwaitExpression") insert(node.end, ")");
  }

  const { body } = acorn.parse(source, OPTIONS);
  for (const node of body) {
    const end = node.end - (source[node.end - 1] === ";");
    if (node.type === "VariableDeclaration") {
      replace(node.start, node.start + node.kind.length, ";void(");
      for (const part of node.declarations) {
        names.push(...namesIn(part.id));
        guardAwaits(part);
        if (!part.init && node.kind !== "var") insert(part.end, "=undefined");
        if (CLOSED.test(part.init?.type)) definitions.push(text(part.init));
      }
      insert(end, ");");
    } else if (node.type === "FunctionDeclaration") {
      names.push(node.id.name);
      definitions.push(text(node));
      hoisted.push(breaks(0, node.start) + text(node));
      replace(node.start, node.end, ";");
    } else if (node.type === "ClassDeclaration") {
      names.push(node.id.name);
      definitions.push(text(node));
      insert(node.start, `;${node.id.name}=`);
      insert(node.end, ";");
    } else if (node.type === "ImportDeclaration") {
      const attributes = node.attributes?.length ? `,{with:{${node.attributes.map(text)}}}` : "";
      const module = `await import(${text(node.source)}${attributes})`;
      const bindings = node.specifiers.map(({ type, local, imported }) => {
        names.push(local.name);
        if (type === "ImportNamespaceSpecifier") return `${local.name}=${module};`;
        return `({${imported ? text(imported) : "default"}:${local.name}}=${module});`;
      });
      replace(node.start, node.end, `;${bindings.join("") || `${module};`}`);
    } else if (node.type === "ExpressionStatement" && node === body.at(-1)) {
      insert(node.start, ";return(");
      guardAwaits(node);
      insert(end, ")");
    } else {
      guardAwaits(node);
    }
  }
  let [code, at] = ["", 0];
  for (const [start, end, by] of edits.sort((a, b) => a[0] - b[0])) {
    code += source.slice(at, start) + by;
    at = end;
  }
  return { body: `(async $cell=>{${code}${source.slice(at)}\n})`, names, hoisted, definitions };
}

/** Why this does not compile, or null. */
function check(source) {
  try {
    new (require("vm").Script)(compile(source).body);
    return null;
  } catch (error) {
    return `${error.name}: ${error.message}${error.loc ? `\n${source.split("\n")[error.loc.line - 1]}` : ""}`;
  }
}

module.exports = { check, compile };
