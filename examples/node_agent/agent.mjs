// An agent in Node 20, with no dependencies: it reports progress, asks, and charges an order once.
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const secret = Buffer.from(process.env.AGENT_SECRET.replace("whsec_", ""), "base64");
// The statuses with which the payment service says that it did nothing. After any other error it may have paid.
const REFUSED = [400, 401, 402, 403, 404, 422, 429];

class NotDone extends Error {}

async function handle({ text, run }) {
  const order = text.match(/[A-Z]-\d+/)?.[0];
  if (!order) return call(run, "/finish", { reply: "Which order? Write: pay A-1001" });

  // After the answer the message is posted again, and this runs from its top. It must make the same calls.
  await call(run, "/replies", { text: `Looking at ${order}.`, key: "looking" });
  const answer = await call(run, "/questions", { text: `Pay ${order}?`, key: "pay", approval: true });
  if (answer.waiting) return;
  if (answer.refused) return call(run, "/finish", { reply: "Not paid." });
  if (!answer.approved) return call(run, "/finish", { reply: "Not paid, since neither a yes nor a no came." });

  const action = await call(run, "/actions", { name: "charge", key: order, scope: "global" });
  if (action.alreadyDone) return call(run, "/finish", { reply: `Someone else has already paid for ${order}.` });
  if (action.call) {
    try {
      action.result = await charge(order, action.token);
    } catch (error) {
      if (!(error instanceof NotDone)) throw error;  // the action becomes unknown, and waits for an operator
      await call(run, `/actions/${action.id}`, { state: "failed" });  // the order can be paid later
      return call(run, "/finish", { reply: `Not paid: ${error.message}.` });
    }
    await call(run, `/actions/${action.id}`, { state: "done", result: action.result });
  }
  return call(run, "/finish", { reply: `${order} is paid: ${action.result}.` });
}

async function charge(order, token) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": token };
  const request = { method: "POST", headers, body: JSON.stringify({ order }), redirect: "manual" };
  const response = await fetch(process.env.PAYMENTS_URL, request).catch((error) => {
    const neverConnected = ["ECONNREFUSED", "ENOTFOUND"].includes(error.cause?.code);
    throw neverConnected ? new NotDone("the payment service cannot be reached") : error;
  });
  if (REFUSED.includes(response.status)) throw new NotDone(`the payment service refused it (${response.status})`);
  if (!response.ok) throw new Error(`the payment service answered ${response.status}`);
  return (await response.json()).id;
}

// Every call is safe to repeat, so this outlasts a restart of the gateway.
async function call(run, path, body) {
  const request = { method: "POST", headers: { Authorization: `Bearer ${run.token}` }, body: JSON.stringify(body) };
  for (let attempt = 0; attempt < 600; attempt++) {
    const response = await fetch(run.url + path, request).catch(() => null);
    if (response?.ok) return response.json();
    if (response?.status === 403 && path === "/actions") return { alreadyDone: true };  // the result is another sender's
    const isBusy = response?.headers.has("Retry-After");  // another run is charging this order
    if (response && response.status < 500 && !isBusy) throw new Error((await response.json()).detail);
    await sleep(500);
  }
  throw new Error("the gateway did not take the call in five minutes");
}

function isAuthentic({ "webhook-id": id, "webhook-timestamp": time, "webhook-signature": given = "" }, body) {
  const expected = Buffer.from(`v1,${createHmac("sha256", secret).update(`${id}.${time}.`).update(body).digest("base64")}`);
  const matches = (signature) => signature.length === expected.length && timingSafeEqual(signature, expected);
  return Math.abs(Date.now() / 1000 - time) < 300 && given.split(" ").map((one) => Buffer.from(one)).some(matches);
}

createServer(async (request, response) => {
  const body = await buffer(request).catch(() => "");
  if (!isAuthentic(request.headers, body)) return response.writeHead(401).end();
  response.end(JSON.stringify({ pending: true }));
  const { data } = JSON.parse(body);
  handle(data).catch((error) => call(data.run, "/finish", { error: error.message })).catch(console.error);
}).listen(process.env.AGENT_PORT ?? 3000, "127.0.0.1", () => console.log("listening"));
