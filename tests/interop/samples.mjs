// A stdio server with the tools that the conformance suite calls by name.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const data = btoa("nobody plays or shows this");
const text = { type: "text", text: "Some words" };
const image = { type: "image", mimeType: "image/png", data };
const resource = { type: "resource", resource: { uri: "shop://receipt", mimeType: "text/plain", text: "Paid" } };
const results = {
  test_simple_text: { content: [text] },
  test_image_content: { content: [image] },
  test_audio_content: { content: [{ type: "audio", mimeType: "audio/wav", data }] },
  test_embedded_resource: { content: [resource] },
  test_multiple_content_types: { content: [text, image, resource] },
  test_error_handling: { content: [text], isError: true },
  json_schema_2020_12_tool: { content: [text] },
};
const inputSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "string" } },
  properties: { to: { $ref: "#/$defs/address" } },
  additionalProperties: false,
};
const tools = Object.keys(results).map((name) => ({ name, description: "Gives a sample.", inputSchema }));

const server = new Server({ name: "samples", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
server.setRequestHandler(CallToolRequestSchema, ({ params }) => results[params.name]);
await server.connect(new StdioServerTransport());
