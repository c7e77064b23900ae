const CHECK_EVERY_MS = 20_000;
// Less than this is not worth a pause of some milliseconds.
const WORTH_COLLECTING_BYTES = 2_000_000;

/**
 * V8's defaults trade memory for speed that a relay does not need, and these give back about 5 MB.
 * They are set from inside, so that they hold however the program is started, and late, since
 * changing a flag makes Node compile its own modules afresh.
 */
export async function keepHeapSmall(): Promise<void> {
  const { setFlagsFromString, getHeapStatistics } = await import('node:v8');
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');

  // An idle process allocates too little to set off a full collection, so the garbage of its start
  // or of a burst would stay for hours. The packages run Node with --expose-gc.
  const { gc } = globalThis;
  if (!gc) return;
  let least = 0;
  setInterval(() => {
    const size = getHeapStatistics().total_physical_size;
    least = Math.min(least, size);
    if (size < least + WORTH_COLLECTING_BYTES) return;
    gc({ type: 'major', execution: 'sync', flavor: 'last-resort' });
    least = getHeapStatistics().total_physical_size;
  }, CHECK_EVERY_MS).unref();
}
