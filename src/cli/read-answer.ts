import type { Readable } from 'node:stream';

// Many times the status of the largest pool. Whatever sends more is not apilb.
const MAX_ANSWER_LENGTH = 16 * 1024 * 1024;

/** All that the other end sends before it ends the stream. */
export async function readAnswer(stream: Readable, maxLength = MAX_ANSWER_LENGTH): Promise<string> {
  let text = '';
  for await (const chunk of stream.setEncoding('utf8')) {
    text += chunk as string;
    if (text.length > maxLength) throw new Error('the answer is too long');
  }
  return text;
}
