// The starter body: plain functions over the cell API, which the agent may read, replace or ignore.
"use strict";
const fs = require("fs");
const path = require("path");
const { inspect } = require("util");
const { NAMES, waited } = require("./api.js");
const cells = require("./cells.js");
const { commands, sh } = require("./shell.js");
const { lines } = require("./snapshots.js");
const tools = require("./tools.js");

const { me } = NAMES;
const OUTPUT_BYTES = 4000;
const EXTRA_CHARACTERS = 60_000;
const RULES_CHARACTERS = 32_000;
const RULES_FILES = ["AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", "claude.md", "Claude.md", "CLAUDE.MD"];
const NAMES_SHOWN = 40;
const MAX_IMAGE_BYTES = 5 << 20;
const IMAGE_TYPES = { png: /^\x89PNG/, jpeg: /^\xff\xd8\xff/, gif: /^GIF8/, webp: /^RIFF....WEBP/s };
const GUIDE = `These functions are loaded, and you may replace them. Hand over with \`await call_me(context())\`, as in \
\`await sh("npm test"); await call_me(context())\`.
context(...extra): this conversation, continued with what your cell printed (head and tail, ${OUTPUT_BYTES} bytes) and with \
each extra: a long text to read whole, or an image(...)
await sh(command, {timeout}): prints the output, returns {output, code}, never throws on failure; "server &" lives on
edit(path, old, new): replaces the one match, or throws
await install(...packages): npm packages for require(), kept outside the workspace
image(path_or_buffer), clip(value, limit = 2000), variables()`;

/** The input for the next wake: the conversation so far, all that is new, and each extra. */
function context(...extra) {
  // A cell that forgot to await still gets what it meant, as `call_me` takes a promise.
  const unfinished = [...commands(), ...extra.filter((value) => value instanceof Promise)];
  if (unfinished.length) return Promise.all(unfinished).then(async () => context(...(await Promise.all(extra))));
  let items = me.news(OUTPUT_BYTES);
  if (!items) {
    me.guidance = [GUIDE, ...tools.guide, ...rules()].join("\n\n");
    items = me.recap(glance(), OUTPUT_BYTES);
  }
  return [...items, ...extra.map((value) => shown(value, extra.length))];
}

function shown(value, among) {
  if (/^(input_|function_call|message)/.test(value?.type)) return value;
  const text = clip(typeof value?.output === "string" ? value.output : value, Infinity) || "(empty)";
  return text.length <= 2000 ? text : clip(text, Math.min(EXTRA_CHARACTERS, me.budget.window / among));
}

/** The value as text, cut to its head and tail if it is longer than `limit` characters. */
function clip(value, limit = 2000) {
  const whole = { depth: 8, maxArrayLength: null, maxStringLength: null };
  const text = typeof value === "string" || Buffer.isBuffer(value) ? String(value) : inspect(value, whole);
  if (text.length <= limit) return text;
  const half = Math.max(limit >> 1, 1);
  const gap = `[${text.length - 2 * half} characters left out: slice the value to see them]`;
  return `${text.slice(0, half)}\n${gap}\n${text.slice(-half)}`.toWellFormed();
}

function glance() {
  const names = fs.readdirSync(cells.workspace, { withFileTypes: true }).map((e) => e.name + (e.isDirectory() ? "/" : ""));
  names.sort((a, b) => a.startsWith(".") - b.startsWith("."));
  const rest = names.length > NAMES_SHOWN ? `, and ${names.length - NAMES_SHOWN} more` : "";
  const listing = names.slice(0, NAMES_SHOWN).join(", ") || "nothing";
  return `The workspace is ${cells.workspace}, on Node ${process.versions.node}. It holds: ${listing}${rest}`;
}

/** AGENTS.md, else CLAUDE.md, of each folder from the repository's root down to the workspace. */
function rules() {
  let folders = [cells.workspace];
  while (folders[0] !== "/" && !fs.existsSync(`${folders[0]}/.git`)) folders.unshift(path.dirname(folders[0]));
  if (!fs.existsSync(`${folders[0]}/.git`)) folders = [cells.workspace];
  return folders.flatMap((folder) => {
    for (const file of RULES_FILES.map((name) => `${folder}/${name}`)) {
      try {
        const text = fs.readFileSync(file, "utf8").trim();
        if (text) return `Follow ${path.relative(cells.workspace, file)}:\n${clip(text, RULES_CHARACTERS)}`;
      } catch {} // Not there, or not readable.
    }
    return [];
  });
}

/** Replace the one match of `old`. The file keeps its line ends, its mode, and any bytes that are not UTF-8. */
function edit(file, old, replacement) {
  if (!old) throw new Error("`old` is empty. To write a whole file, use fs.writeFileSync.");
  const text = fs.readFileSync(file, "latin1");
  const spelled = (part, end) => Buffer.from(part.replace(/\r?\n/g, end)).toString("latin1");
  const ends = text.includes("\r\n") ? ["\r\n", "\n"] : ["\n"];
  const end = ends.find((end) => text.includes(spelled(old, end)));
  if (!end) throw new Error(`${file} does not have that text, and is unchanged. Print the lines, and copy them exactly.`);
  const [first, last] = [text.indexOf(spelled(old, end)), text.lastIndexOf(spelled(old, end))];
  const line = (at) => text.slice(0, at).split("\n").length;
  if (first !== last) {
    throw new Error(`${file} has that text at lines ${line(first)} and ${line(last)}. Include more of its surroundings.`);
  }
  const changed = text.slice(0, first) + spelled(replacement, end) + text.slice(first + spelled(old, end).length);
  // Through a draft, so that a full disk or a kill cannot leave half a file.
  const real = fs.realpathSync(file);
  const draft = `${path.dirname(real)}/.edit-${process.pid}`;
  try {
    fs.writeFileSync(draft, changed, "latin1");
    fs.chmodSync(draft, fs.statSync(real).mode);
    fs.renameSync(draft, real);
  } finally {
    fs.rmSync(draft, { force: true });
  }
  console.log(`Edited ${file} at line ${line(first)}.`);
}

/** Install with npm, for this cell and later runs in the workspace. The project's own packages are not changed. */
function install(...packages) {
  const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const words = ["--prefix", cells.layer, "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", ...packages];
  return waited(async () => {
    fs.mkdirSync(cells.layer, { recursive: true });
    const { code } = await sh(`npm install ${words.map(quote).join(" ")}`);
    if (code) throw new Error(`npm could not install ${packages.join(" ")}. The output says why.`);
  });
}

/** A content part for `context` or `call_me`, from a path or a buffer. */
function image(source) {
  const data = typeof source === "string" ? fs.readFileSync(source) : Buffer.from(source);
  const kind = Object.keys(IMAGE_TYPES).find((kind) => IMAGE_TYPES[kind].test(data.toString("latin1", 0, 12)));
  if (!kind) throw new Error("That is not a PNG, JPEG, GIF or WebP image. Convert it to one.");
  if (data.length > MAX_IMAGE_BYTES) throw new Error(`The image has more than ${MAX_IMAGE_BYTES >> 20} MB. Scale it down.`);
  return { type: "input_image", image_url: `data:image/${kind};base64,${data.toString("base64")}` };
}

module.exports = { ...tools.names, clip, context, edit, image, install, sh, variables: () => lines().join("\n") };
