// Date.now() has only milliseconds, so the fine clock is set by it. The greatest
// difference between the two is the one seen just as a millisecond begins.
let origin = -Infinity;
for (const end = performance.now() + 5; performance.now() < end; ) {
  origin = Math.max(origin, Date.now() - performance.now());
}

// now returns the microseconds since 1970.
export const now = () => Math.round((origin + performance.now()) * 1000);
