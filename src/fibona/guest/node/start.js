// The script that the host launches. On a shared stream, its one argument is the mark of the guest's packets.
"use strict";

if (parseInt(process.versions.node) < 20) {
  console.error(`Cells need Node 20 or newer, and this is ${process.version}. See https://nodejs.org.`);
  process.exit(1);
}
require("./serve.js");
