import { now } from './clock.js';

// A Tally is the handler of every task. It records which tasks have run.
export class Tally {
  #ran = 0;
  #unexpected = 0;
  #onFirst;
  #onAll;

  // first resolves when the first task has started, and all when every task has.
  first = new Promise((resolve) => (this.#onFirst = resolve));
  all = new Promise((resolve) => (this.#onAll = resolve));

  constructor(spec) {
    this.spec = spec;
    this.seen = new Uint8Array(spec.tasks);
    if (spec.timed) this.starts = new Array(spec.tasks);
  }

  async handle(data) {
    if (!this.began) {
      this.began = now();
      this.#onFirst();
    }
    if (this.spec.hang) await new Promise(() => {});
    const number = parseInt(data, 10);
    if (this.seen[number] !== 0 || data.length + 2 !== this.spec.payloadBytes) {
      this.#unexpected++;
      return;
    }
    this.seen[number] = 1;
    if (this.starts) this.starts[number] = now();
    if (++this.#ran === this.spec.tasks) this.#onAll();
  }

  check() {
    if (this.#unexpected) throw new Error(`${this.#unexpected} tasks ran again or had a wrong payload`);
  }
}
