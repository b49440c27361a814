// Takes the host's requests, and puts the session back in order before each cell.
"use strict";
const channel = require("./channel.js");

channel.open({ request: (frame) => answer(frame), interrupt: () => cells.running()?.interrupt() });

const { NAMES } = require("./api.js");
const cells = require("./cells.js");
const { check } = require("./compile.js");
const snapshots = require("./snapshots.js");

const theirs = cells.home.exports.require;
const load = (id) => (id === "fibona/kit" ? require("./kit.js") : snapshots.noteModule(theirs(id), id));
const names = { ...NAMES, require: Object.assign(load, theirs) };

function bindAll(values) {
  for (const [name, value] of Object.entries(values)) cells.bind(name, value);
}

function markGiven() {
  for (const [name, value] of cells.globals()) cells.given.set(name, value);
}

// What each returns joins the `done` message.
const requests = {
  start({ layer = `${__dirname}/layer` }) {
    cells.layer = layer;
    cells.home.paths.push(`${layer}/node_modules`);
    bindAll(names);
    markGiven();
  },
  async load({ name, code }) {
    await cells.run(0, code, name.replace(/\W/g, "-"));
    markGiven();
  },
  async run({ n, code }) {
    bindAll(names);
    try {
      await cells.run(n, code, `cell-${n}`);
    } finally {
      bindAll(names); // So that a cell's `const input` is not taken for a variable that lasts.
    }
  },
  bind: ({ values }) => bindAll(values),
  check: ({ code }) => ({ error: check(code) }),
  variables: () => ({ variables: snapshots.lines() }),
  snapshot: ({ seconds }) => ({ saved: snapshots.save(seconds) }),
  piece: ({ text }) => snapshots.add(text),
  restore: () => ({ gone: snapshots.restore() }),
};

function answer(frame) {
  const done = (fields) => channel.send({ type: "done", id: frame.id, ...fields });
  const failed = (error) => done(error instanceof channel.Stop ? {} : { error: cells.describe(error) });
  try {
    // Without a promise where there need be none: a cell that blocks on a call is waiting for this answer.
    const outcome = requests[frame.type](frame);
    if (outcome?.then) outcome.then(done, failed);
    else done(outcome);
  } catch (error) {
    failed(error);
  }
}

process.on("uncaughtException", (error) => cells.report(error));
process.on("unhandledRejection", cells.report);
process.exit = () => {
  throw new Error("process.exit does not end the task. To finish, call quit(result).");
};
