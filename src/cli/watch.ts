import { once } from 'node:events';
import { describeEvent } from '../admin/describe.js';
import type { StreamEvent } from '../admin/event-stream.js';
import type { Arguments } from '../config/flags.js';
import { askAdmin } from '../node/admin-client.js';
import { codeOf, OperationError } from '../values/errors.js';
import { readLines } from '../values/lines.js';
import { printable, printableJson } from '../values/text.js';
import { adminOf } from './read-settings.js';

// Many times the longest event. Whatever sends more is not apilb.
const MAX_EVENT_BYTES = 1024 * 1024;

export async function watch(args: Arguments): Promise<number> {
  const json = args.isOn('--json');
  const response = await askAdmin(await adminOf(args), '/events');
  const lines = readLines(response, MAX_EVENT_BYTES, () => new RangeError('too long'));
  const ended = new AbortController();
  const end = (): void => (ended.abort(), void response.destroy());
  process.on('SIGINT', end).on('SIGTERM', end).stdout.on('error', end);
  let why = 'apilb has stopped';
  try {
    for await (const line of lines) {
      const event = JSON.parse(line) as StreamEvent;
      console.log(json ? printableJson(line) : printable(`${event.time} ${sentence(event)}`));
      if (event.type === 'dropped') why = event.error;
      // A slow reader is the balancer's to drop, and must not fill this process instead.
      if (process.stdout.writableNeedDrain) {
        await once(process.stdout, 'drain', { signal: ended.signal });
      }
    }
  } catch (error) {
    // A broken connection has a code, and an answer that cannot be read has none.
    if (codeOf(error) === undefined) why = "the answer is not apilb's; check --admin";
  } finally {
    response.destroy();
  }
  if (ended.signal.aborted) return 0;
  throw new OperationError(`the stream ended: ${why}`);
}

function sentence(event: StreamEvent): string {
  if (event.type === 'synced') return 'those are the members; changes follow';
  return event.type === 'dropped' ? event.error : describeEvent(event);
}
