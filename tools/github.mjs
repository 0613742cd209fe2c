// Stands in for GitHub, on a Unix socket. Usage: github.mjs FOLDER
//
// FOLDER has the bare repository `remote`, and `forge.json`, which says what people have done there.
// What `gh` writes is appended to `written.jsonl`. Every request and reply is held to GitHub's
// published schemas. A list has one item to a page, and the first request for one meets a rate limit.

import { spawnSync } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Ajv } from "ajv";
import { buildClientSchema, graphql } from "graphql";

/** @typedef {Record<string, any>} Json */

const folder = process.argv[2];
const repository = "http://github.localhost/o/r";
/** @type {(path: string | URL) => Json} */
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
/** @type {(name: string) => Json} */
const published = (name) => readJson(new URL(`node_modules/@octokit/${name}`, import.meta.url));
const rest = published("openapi/generated/api.github.com.json");
const schema = buildClientSchema(/** @type {any} */ (published("graphql-schema/schema.json")), { assumeValid: true });
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false });

/** @type {Json | undefined} */
let pull;
/** @type {Json[]} */
const replies = [];
/** @type {string[]} */
const jobIds = [];
let wasLimited = false;

/** @type {(script: string, variables?: Json) => { passes: boolean, output: string }} */
function sh(script, variables = {}) {
  const env = { PATH: process.env.PATH, ...variables };
  const { status, stdout } = spawnSync("sh", ["-c", script], { cwd: `${folder}/remote`, env, encoding: "utf8" });
  return { passes: status === 0, output: stdout.trim() };
}

/** @type {(entry: Json) => void} */
const record = (entry) => appendFileSync(`${folder}/written.jsonl`, `${JSON.stringify(entry)}\n`);

/**
 * `part` with what it refers to put in place. JSON Schema has no `nullable` without a `type`.
 * @type {(part: any) => any}
 */
function inlined(part) {
  if (typeof part !== "object" || part === null) return part;
  if (Array.isArray(part)) return part.map(inlined);
  if (typeof part.$ref === "string") {
    const [, , kind, name] = part.$ref.split("/");
    return inlined(rest.components[kind][name]);
  }
  const { nullable, example: _, examples: __, ...others } = part;
  const copy = Object.fromEntries(Object.entries(others).map(([key, value]) => [key, inlined(value)]));
  return nullable === true ? { anyOf: [copy, { type: "null" }] } : copy;
}

/**
 * `value`, with an empty value for each field that `shape` requires and it lacks.
 * @type {(shape: Json, value: any) => any}
 */
function filled(shape, value) {
  const choices = shape.anyOf ?? shape.oneOf;
  if (choices) return value === undefined && choices.at(-1).type === "null" ? null : filled(choices[0], value);
  if (shape.type === "array") return (value ?? []).map((/** @type {any} */ item) => filled(shape.items, item));
  if (shape.type !== "object" && !shape.properties) {
    /** @type {Json} */
    const empty = { string: "", integer: 0, number: 0, boolean: false };
    return value ?? shape.enum?.[0] ?? empty[shape.type];
  }
  const names = new Set([...(shape.required ?? []), ...Object.keys(value ?? {})]);
  return Object.fromEntries([...names].map((name) => [name, filled(shape.properties[name], value?.[name])]));
}

/** @type {(shape: Json, value: unknown) => void} */
function validate(shape, value) {
  if (!ajv.validate(shape, value)) throw new Error(ajv.errorsText());
}

/** @type {(forge: Json, commit: string) => Json[]} */
function checkRuns(forge, commit) {
  return Object.entries(forge.jobs ?? {}).map(([name, script]) => {
    const key = `${commit} ${name}`;
    if (!jobIds.includes(key)) jobIds.push(key);
    const conclusion = sh(script, { COMMIT: commit }).passes ? "success" : "failure";
    return { id: jobIds.indexOf(key) + 1, name, status: "completed", conclusion, app: { slug: "github-actions" } };
  });
}

/** @type {(forge: Json) => Json} */
function currentPull(forge) {
  const [head, base] = [pull?.headRefName, pull?.baseRefName];
  return {
    state: forge.merged ? "closed" : "open",
    merged: forge.merged ?? false,
    mergeable: sh(`git merge-tree --write-tree ${base} ${head}`).passes,
    body: pull?.body,
    head: { ref: head, sha: sh(`git rev-parse ${head}`).output },
    base: { ref: base, sha: sh(`git rev-parse ${base}`).output },
  };
}

/** @type {(comment: Json) => Json} */
function addReply(comment) {
  replies.push({ id: 1000 + replies.length, user: { login: "o" }, ...comment });
  return replies[replies.length - 1];
}

/** @type {Record<string, (forge: Json, last: string, input: Json) => any>} */
const routes = {
  "get pulls/{pull_number}": currentPull,
  "patch pulls/{pull_number}": (forge, _, input) => (Object.assign(pull ?? {}, input), currentPull(forge)),
  "get commits/{ref}/check-runs": (forge, commit) => ({ check_runs: checkRuns(forge, commit) }),
  "get commits/{ref}/status": () => ({ statuses: [] }),
  "get pulls/{pull_number}/reviews": () => [],
  "get pulls/{pull_number}/comments": (forge) => [...(forge.comments ?? []), ...replies.filter((it) => it.in_reply_to_id)],
  "get issues/{issue_number}/comments": () => replies.filter((it) => !it.in_reply_to_id),
  "get collaborators/{username}/permission": (_, login) => ({ permission: login === "stranger" ? "read" : "write" }),
  "post issues/{issue_number}/comments": (_, __, input) => addReply(input),
  "post pulls/{pull_number}/comments/{comment_id}/replies": (_, id, input) => addReply({ ...input, in_reply_to_id: Number(id) }),
};

/** @type {(forge: Json) => Json} */
const graph = (forge) => ({
  viewer: { login: "o" },
  node: () => issue(forge, 0),
  repository: {
    id: "R",
    name: "r",
    owner: { __typename: "User", login: "o" },
    isPrivate: false,
    hasIssuesEnabled: true,
    hasWikiEnabled: false,
    mergeCommitAllowed: true,
    rebaseMergeAllowed: true,
    squashMergeAllowed: true,
    viewerPermission: "WRITE",
    defaultBranchRef: { name: "main" },
    pullRequests: { nodes: [] },
    issue: (/** @type {Json} */ { number }) => issue(forge, number),
    issueOrPullRequest: (/** @type {Json} */ { number }) => issue(forge, number),
  },
  createPullRequest: (/** @type {Json} */ { input }) => {
    pull = input;
    record({ opened: input });
    return { pullRequest: { id: "P", url: `${repository}/pull/8` } };
  },
});

/** @type {(forge: Json, number: number) => Json} */
function issue(forge, number) {
  const comments = { nodes: [], totalCount: 0, pageInfo: { hasNextPage: false } };
  return { __typename: "Issue", id: "I", number, url: `${repository}/issues/${number}`, comments, ...forge.issue };
}

/** @type {(method: string, url: URL, input: Json) => Promise<[number, Json, unknown]>} */
async function answer(method, url, input) {
  const forge = readJson(`${folder}/forge.json`);
  if (url.pathname.endsWith("/graphql")) {
    const result = await graphql({ schema, source: input.query, variableValues: input.variables, rootValue: graph(forge) });
    if (result.errors) throw result.errors[0];
    return [200, {}, result];
  }
  const path = url.pathname.replace("/repos/o/r/", "");
  if (/^actions\/jobs\/\d+\/logs$/.test(path)) return [302, { Location: "/log" }, ""];
  if (path === "/log") return [200, { "Content-Type": "text/plain" }, forge.log];
  for (const [route, reply] of Object.entries(routes)) {
    const match = `${method} ${path}`.match(`^${route.replaceAll(/\{\w+\}/g, "([^/]+)")}$`);
    if (!match) continue;
    const operation = inlined(rest.paths[`/repos/{owner}/{repo}/${route.split(" ")[1]}`][method]);
    const page = Number(url.searchParams.get("page"));
    if (page && !wasLimited) {
      wasLimited = true;
      return [403, { "Retry-After": "1" }, { message: "You have exceeded a secondary rate limit." }];
    }
    if (method !== "get") {
      validate(operation.requestBody.content["application/json"].schema, input);
      record({ [`${method} ${path}`]: input });
    }
    const status = method === "post" ? 201 : 200;
    const shape = operation.responses[status].content["application/json"].schema;
    const value = reply(forge, match[match.length - 1], input);
    const list = page ? (value.check_runs ?? value.statuses ?? value) : [];
    const headers = list.length > page ? { Link: `<${url}>; rel="next"` } : {};
    list.splice(0, list.length, ...list.slice(page - 1, page));
    const body = filled(shape, value);
    validate(shape, body);
    return [status, headers, body];
  }
  throw new Error(`no route for ${method} ${path}`);
}

createServer(async (request, response) => {
  const url = new URL(request.url ?? "", "http://api.github.localhost");
  const input = JSON.parse((await text(request)) || "{}");
  const [status, headers, body] = await answer(request.method?.toLowerCase() ?? "", url, input).catch((error) => {
    record({ fault: `${url.pathname}: ${error}` });
    return /** @type {const} */ ([422, {}, { message: String(error) }]);
  });
  response.writeHead(status, { "Content-Type": "application/json", ...headers });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
}).listen(`${folder}/socket`);

// The test holds standard input open for as long as it needs the server.
process.stdin.on("end", () => process.exit()).resume();
