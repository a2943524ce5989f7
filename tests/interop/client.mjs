// A client on either TypeScript SDK. Run as `client.mjs URL TOKEN ERA`, where ERA is `v1`, or else v2's `legacy` or `auto`.
// It prints the protocol's version. Then it reads one [method, params] from each line, and prints the result or the error.
import { createInterface } from "node:readline";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token, era] = process.argv.slice(2);
const sdk = era === "v1" ? { Client, StreamableHTTPClientTransport } : v2;
const client = new sdk.Client({ name: "coder", version: "1" }, era === "v1" ? {} : { versionNegotiation: { mode: era } });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const transport = new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit });

await client.connect(transport);
console.log(JSON.stringify(transport.protocolVersion));
for await (const line of createInterface({ input: process.stdin })) {
  const [method, params] = JSON.parse(line);
  console.log(JSON.stringify(await client[method](params).catch(({ code }) => ({ code }))));
}
