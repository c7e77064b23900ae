/** Whether a connection can be closed with nothing lost. */
import type { Activity } from '../activity.js';
import { isChatter } from '../health/flow.js';
import { QUIET_MS, REQUEST_LIMIT_MS } from '../timings.js';

export function mayAwaitAnswer({ unanswered, sinceSentMs, sinceReceivedMs }: Activity): boolean {
  return !isChatter(unanswered, sinceReceivedMs - sinceSentMs) && sinceSentMs < REQUEST_LIMIT_MS;
}

export function isQuiet(activity: Activity): boolean {
  const stillFor = Math.min(activity.sinceSentMs, activity.sinceReceivedMs);
  return stillFor >= QUIET_MS && !activity.backlogged && !mayAwaitAnswer(activity);
}
