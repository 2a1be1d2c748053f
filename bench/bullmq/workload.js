// What each task asks for, given its number. internal/agent/workload.go describes the rules.
// BullMQ has no lanes, so its specs never have the feature "queue".

const turnSize = 2;
const failEvery = 20;

// A Workload applies those rules to a spec's features.
export class Workload {
  constructor(spec) {
    this.features = spec.features ?? ['plain'];
  }

  // index returns the index of a task's feature, which is also that of its type.
  index(number) {
    return Math.floor(number / turnSize) % this.features.length;
  }

  feature(number) {
    return this.features[this.index(number)];
  }

  failsOnce(number) {
    const earlier = Math.floor(number / turnSize / this.features.length) * turnSize + (number % turnSize);
    return this.feature(number) === 'retry' && earlier % failEvery === 0;
  }

  // isDependant reports whether a task waits for the one before it.
  isDependant(number) {
    return this.feature(number) === 'pairs' && number % turnSize === 1;
  }
}
