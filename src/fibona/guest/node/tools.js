// The host's tools and sub-agents, as the kit offers them.
"use strict";
const { asData, host, waited } = require("./api.js");

const abilities = host("abilities");
const names = {};
const guide = [];
const identifier = (name) => name.replace(/\W/g, "_");

if (abilities.spawn) guide.push("me.spawn(task, {variables}) starts a sub-agent: await its .result(), or .cancel() it");
const lines = (abilities.tools ? host("tools") : []).map(({ server, name, about, parameters }) => {
  const tool = (named = {}, ...rest) => {
    const byName = !rest.length && named?.constructor === Object;
    const given = byName ? { args: [], named } : { args: [named, ...rest], named: {} };
    return waited((call) => call("tool", { server, name, ...asData(given) }));
  };
  const holder = server ? ((names.mcp ??= {})[identifier(server)] ??= {}) : (names.tools ??= {});
  holder[identifier(name)] = Object.assign(tool, { about });
  const keys = parameters.map((one) => `${one.name}${"default" in one ? "?" : ""}${one.type ? `: ${one.type}` : ""}`);
  const path = `${server ? `mcp.${identifier(server)}` : "tools"}.${identifier(name)}`;
  return `${path}({${keys.join(", ")}}): ${about.split("\n")[0].slice(0, 200)}`;
});
if (lines.length) guide.push(`Tools, to await. Each has all its documentation in .about.\n${lines.join("\n")}`);

module.exports = { guide, names };
