// Date.now() has only milliseconds, and performance.now() is finer but has another origin.
// The difference between the two is greatest, and exact, just as a millisecond begins.
let origin = -Infinity;
for (const end = performance.now() + 5; performance.now() < end; ) {
  origin = Math.max(origin, Date.now() - performance.now());
}

// A spec's durations are in nanoseconds.
export const millisecond = 1e6;

// now returns the microseconds since 1970.
export const now = () => Math.round((origin + performance.now()) * 1000);
