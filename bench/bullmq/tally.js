import { setTimeout as sleep } from 'node:timers/promises';
import { millisecond, now } from './clock.js';
import { Workload } from './workload.js';

// A Tally is the handler of every task. It records which tasks have run.
export class Tally {
  #ran = 0;
  #unexpected = 0;
  #outOfOrder = 0;
  #failed = new Set();
  #onFirst;
  #onAll;

  // first resolves when the first task has started, and all when every task has succeeded.
  first = new Promise((resolve) => (this.#onFirst = resolve));
  all = new Promise((resolve) => (this.#onAll = resolve));

  constructor(spec) {
    this.spec = spec;
    this.workload = new Workload(spec);
    this.done = new Uint8Array(spec.tasks);
    if (spec.timed) this.starts = new Array(spec.tasks);
  }

  async handle(data) {
    if (!this.began) {
      this.began = now();
      this.#onFirst();
    }
    if (this.spec.hang) await new Promise(() => {});
    const number = parseInt(data, 10);
    if (this.done[number] === undefined || data.length + 2 !== this.spec.payloadBytes) {
      this.#unexpected++;
      return;
    }
    if (this.starts) this.starts[number] = now();
    if (this.workload.isDependant(number) && !this.done[number - 1]) this.#outOfOrder++;
    if (this.spec.handlerTime) await sleep(this.spec.handlerTime / millisecond);
    if (this.workload.failsOnce(number) && !this.#failed.has(number)) {
      this.#failed.add(number);
      throw new Error('the first attempt fails');
    }
    if (this.done[number]) this.#unexpected++;
    else if (++this.#ran === this.spec.tasks) this.#onAll();
    this.done[number] = 1;
  }

  check() {
    if (this.#unexpected) throw new Error(`${this.#unexpected} tasks ran again or had a wrong payload`);
    if (this.#outOfOrder) throw new Error(`${this.#outOfOrder} tasks started before the task that they follow had run`);
  }
}
