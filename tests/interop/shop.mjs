// A shop on the TypeScript SDK. Run as `shop.mjs FILE [PORT]`; it writes each refund to FILE.
// With a port it serves streamable HTTP at /mcp and the older transport at /sse, and otherwise stdio.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const [file, port] = process.argv.slice(2);

function shop() {
  const server = new McpServer({ name: "shop", version: "1" });
  const inputSchema = { name: z.string().regex(/^\p{L}+$/u), mail: z.email(), amount: z.number().multipleOf(0.01) };
  server.registerTool("refund", { inputSchema }, async (given) => {
    appendFileSync(file, `${JSON.stringify(given)}\n`);
    if (given.name === "Die") process.exit(1);
    const link = { type: "resource_link", name: "receipt", uri: "https://shop.example/77" };
    return { content: [{ type: "text", text: "Paid 😀".slice(0, -1) }, link], structuredContent: { receipt: 77 } };
  });
  return server;
}

const streams = {};

async function handle(request, response) {
  const url = new URL(request.url, "http://localhost");
  if (url.pathname === "/mcp") {
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await shop().connect(transport);
    return transport.handleRequest(request, response);
  }
  if (url.pathname === "/sse" && request.method === "GET") {
    const transport = new SSEServerTransport("/messages", response);
    streams[transport.sessionId] = transport;
    return shop().connect(transport);
  }
  const stream = streams[url.searchParams.get("sessionId")];
  return stream ? stream.handlePostMessage(request, response) : response.writeHead(404).end();
}

if (port) createServer(handle).listen(port, "127.0.0.1", () => console.log("ready"));
else await shop().connect(new StdioServerTransport());
