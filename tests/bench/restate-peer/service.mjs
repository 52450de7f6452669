// The same job on Restate: one virtual object per chat keeps history, asks the agent and sends the reply.

import { Agent, request } from "node:http";
import { createServer } from "node:http2";
import * as restate from "@restatedev/restate-sdk";

const agent = new Agent({ keepAlive: true });
const post = (url, body, headers = {}) =>
  new Promise((resolve, reject) => {
    const options = { method: "POST", agent, headers: { "content-type": "application/json", ...headers } };
    const call = request(url, options, (answer) => {
      let text = "";
      answer.on("data", (chunk) => (text += chunk)).on("end", () => resolve(JSON.parse(text)));
    });
    call.on("error", reject).end(JSON.stringify(body));
  });

const inbox = restate.object({
  name: "Inbox",
  handlers: {
    handle: async (ctx, event) => {
      const { id, chat, text } = event.data.message;
      const history = (await ctx.get("history")) ?? [];
      const { reply } = await ctx.run(() =>
        post(process.env.AGENT_URL, { chat, text, events: [event], history }),
      );
      const key = { "idempotency-key": `reply-${id}` };
      await ctx.run(() => post(`${process.env.WHASP_API_URL}/v1/messages`, { to: chat, text: reply }, key));
      ctx.set("history", [...history, { role: "user", text }, { role: "assistant", text: reply }].slice(-20));
    },
  },
});
createServer(restate.createEndpointHandler({ services: [inbox] })).listen(
  Number(process.env.SERVICE_PORT),
  "127.0.0.1",
);
