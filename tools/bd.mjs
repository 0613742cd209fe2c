#!/usr/bin/env node
// Stands in for Beads' `bd`, which needs a Dolt server that neither Debian nor conda-forge has.
// It keeps `beads.jsonl` in the current folder, and refuses what `bd` refuses.

import fs from "node:fs";

/** @typedef {{ id: string, status: string, assignee?: string, dependencies?: { type: string, depends_on_id: string }[] }} Bead */

const [, , , actor, command, id, ...rest] = process.argv;
/** @type {Bead[]} */
const beads = fs.readFileSync("beads.jsonl", "utf8").trim().split("\n").map((line) => JSON.parse(line));
const bead = beads.find((other) => other.id === id);
const open = beads.filter((other) => other.status !== "closed");

/** @type {(from: Bead, type: string, to: Bead) => boolean} */
const has = (from, type, to) => (from.dependencies ?? []).some((edge) => edge.type === type && edge.depends_on_id === to.id);

/** @type {(isWrong: unknown, message: string) => void} */
function refuseIf(isWrong, message) {
  if (isWrong) {
    console.error(`Error: ${message}`);
    process.exit(1);
  }
}

if (command === "export") {
  fs.copyFileSync("beads.jsonl", rest[0]);
} else if (bead) {
  refuseIf(bead.assignee && bead.assignee !== actor, `issue already claimed by ${bead.assignee}`);
  if (command === "close") {
    refuseIf(open.some((other) => has(bead, "blocks", other)), `cannot close blocked issue: ${id}`);
    refuseIf(open.some((other) => has(other, "parent-child", bead)), `cannot close ${id}: open child issue(s)`);
    bead.status = "closed";
  } else if (rest[0] === "--status") {
    Object.assign(bead, { status: rest[1], assignee: rest[3] });
  } else {
    refuseIf(bead.status !== "in_progress" && (command === "heartbeat" || bead.status !== "open"), "issue not claimable");
    Object.assign(bead, { status: "in_progress", assignee: actor });
  }
  fs.writeFileSync("beads.jsonl", beads.map((each) => `${JSON.stringify(each)}\n`).join(""));
  fs.appendFileSync("bd.log", `${actor} ${command} ${id}\n`);
} else {
  refuseIf(command !== "comments", `no issue found matching ${id}`);
}
