import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { millisecond, now } from './clock.js';
import { Workload } from './workload.js';

// A Producer registers the tasks of a spec.
export class Producer {
  #next = 0;

  constructor(spec) {
    this.spec = spec;
    this.workload = new Workload(spec);
    // Generated beforehand, so that the library is not charged for that time.
    if (spec.chosenIDs) this.ids = Array.from({ length: spec.tasks }, () => randomUUID());
    if (spec.timed) this.times = new Array(spec.tasks);
  }

  async run(queue, flows) {
    this.began = now();
    const caller = () => (this.spec.batch ? this.#inBatches(queue) : this.#oneByOne(queue, flows));
    await Promise.all(Array.from({ length: this.spec.callers }, caller));
    return { began: this.began, ended: now(), times: this.times };
  }

  async #oneByOne(queue, flows) {
    const { tasks, gap, delay } = this.spec;
    while (this.#next < tasks) {
      const number = this.#next++;
      const wait = gap && !delay ? this.#scheduledAt(number) - now() / 1000 : 0;
      if (wait > 0) await sleep(wait);
      const job = this.#job(number);
      if (this.#next < tasks && this.workload.isDependant(this.#next)) {
        // A flow registers both tasks of a pair. The parent is the one that waits.
        const queueName = queue.name;
        await flows.add({ ...this.#job(this.#next++), queueName, children: [{ ...job, queueName }] });
      } else {
        await queue.add(job.name, job.data, job.opts);
      }
    }
  }

  async #inBatches(queue) {
    const { tasks, batch } = this.spec;
    while (this.#next < tasks) {
      const length = Math.min(batch, tasks - this.#next);
      await queue.addBulk(Array.from({ length }, () => this.#job(this.#next++)));
    }
  }

  // #scheduledAt returns a task's time when tasks are spaced by the gap, in milliseconds since 1970.
  #scheduledAt(number) {
    return this.began / 1000 + (number * this.spec.gap) / millisecond;
  }

  #job(number) {
    const { payloadBytes, delay } = this.spec;
    const opts = {};
    if (this.ids) opts.jobId = this.ids[number];
    const feature = this.workload.feature(number);
    if (feature === 'retry') opts.attempts = 2;
    if (feature === 'update') opts.deduplication = { id: `key${number}`, replace: true, keepLastIfActive: true };
    const due = delay ? Math.floor(this.#scheduledAt(number) + delay / millisecond) : 0;
    if (due) {
      opts.timestamp = Date.now();
      opts.delay = Math.max(due - opts.timestamp, 0);
    }
    if (this.times) this.times[number] = Math.max(now(), due * 1000);
    // The data is stored as JSON, whose two quotes count towards its size.
    return { name: `bench${this.workload.index(number)}`, data: String(number).padEnd(payloadBytes - 2, '.'), opts };
  }
}
