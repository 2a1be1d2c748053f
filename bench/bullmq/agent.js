// The agent for BullMQ. internal/agent/protocol.go describes its requests and replies.
import { createInterface } from 'node:readline';
import { FlowProducer, Queue, Worker } from 'bullmq';
import { now } from './clock.js';
import { Producer } from './producer.js';
import { Tally } from './tally.js';

const queueName = 'bench';
let spec, connection, queue, flows, producer, tally, workers;

async function counts() {
  const { completed, failed, ...others } = await queue.getJobCounts();
  return { unfinished: Object.values(others).reduce((a, b) => a + b), complete: completed, failed };
}

const steps = {
  async open(request) {
    spec = request.spec;
    const { hostname, port } = new URL(spec.url);
    connection = { host: hostname, port: Number(port), enableAutoPipelining: spec.pipeline };
    // Nothing listens to events, so their stream is kept short.
    queue = new Queue(queueName, { connection, streams: { events: { maxLen: 100 } } });
    flows = spec.features?.includes('pairs') ? new FlowProducer({ connection }) : undefined;
    producer = new Producer(spec);
    tally = new Tally(spec);
    workers = [];
    await queue.waitUntilReady();
    await flows?.waitUntilReady();
  },

  enqueue: () => producer.run(queue, flows),

  async work() {
    const instances = spec.instances || 1;
    for (let i = 0; i < instances; i++) {
      const options = { connection, autorun: false };
      if (spec.slots) options.concurrency = Math.floor((spec.slots + i) / instances); // These add up to slots.
      // Set on the worker, this takes no room in each job.
      if (spec.drop) options.removeOnComplete = { count: 0 };
      workers.push(new Worker(queueName, (job) => tally.handle(job.data), options));
    }
    await Promise.all(workers.map((worker) => worker.waitUntilReady()));
    for (const worker of workers) worker.run();
  },

  awaitFirst: () => tally.first,

  async awaitAll() {
    await tally.all;
    while ((await counts()).unfinished > 0);
    return { began: tally.began, ended: now(), times: tally.starts };
  },

  async close() {
    await Promise.all(workers.map((worker) => worker.close()));
    const reply = { counts: await counts() };
    await queue.close();
    await flows?.close();
    tally.check();
    return reply;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const reply = await steps[request.step](request).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(reply ?? {}));
}
process.exit();
