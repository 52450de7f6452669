// Plays the agent (after AGENT_MS) and whasp's send API. GET /count gives the distinct replies so far.
import { createServer } from "node:http";

const [keys, wait, reply] = [
  new Set(),
  Number(process.env.AGENT_MS),
  JSON.stringify({ reply: "r".repeat(200) }),
];
createServer((request, response) => {
  request.resume().on("end", () => {
    const answer = (text) => response.writeHead(200, { "content-type": "application/json" }).end(text);
    if (request.url === "/count") return answer(String(keys.size));
    if (request.url === "/agent") return wait ? setTimeout(answer, wait, reply) : answer(reply);
    if (request.method === "POST") keys.add(request.headers["idempotency-key"]);
    answer('{"id":"msg_out"}');
  });
}).listen({ port: Number(process.env.PORT), host: "127.0.0.1", backlog: 4096 });
