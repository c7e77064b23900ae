import { closeSync, constants, openSync, readSync } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import { codeOf, InputError, messageOf } from './errors.js';
import { decodeText } from './text.js';

const MAX_FILE_BYTES = 1024 * 1024;
const CHUNK_BYTES = 16 * 1024;
// A pipe with no writer must not block the event loop, nor a thread of the pool.
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK;
const EXPLANATIONS: Readonly<Record<string, string>> = {
  ENOENT: 'it does not exist; check the path',
  EACCES: 'permission denied; let the user that runs apilb read it',
  ENOTDIR: 'part of the path is not a directory; check the path',
  EAGAIN: 'it is a pipe or a terminal; save the text to a file, and name that',
  EISDIR: 'it is a directory; name a file',
};

/** Reads a file that a person may have saved. A failure's `cause` is the system's error. */
export function readTextFile(path: string, maxBytes = MAX_FILE_BYTES): string {
  const content = new Content(maxBytes);
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, OPEN_FLAGS);
    while (content.grew(readSync(descriptor, content.chunk)));
    return content.text();
  } catch (error) {
    throw unreadable(path, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** As `readTextFile`, and a slow disk holds up no traffic. */
export async function readTextFileAsync(path: string, maxBytes = MAX_FILE_BYTES): Promise<string> {
  const content = new Content(maxBytes);
  let file: FileHandle | undefined;
  try {
    file = await open(path, OPEN_FLAGS);
    while (content.grew((await file.read(content.chunk, 0, CHUNK_BYTES, null)).bytesRead));
    return content.text();
  } catch (error) {
    throw unreadable(path, error);
  } finally {
    await file?.close();
  }
}

/** A file's bytes so far. Its size is not asked for, since a device or a file in /proc has none. */
class Content {
  readonly chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  private readonly pieces: Buffer[] = [];
  private length = 0;

  constructor(private readonly maxBytes: number) {}

  /** Keeps what was read into `chunk`. Returns false at the end of the file. */
  grew(bytesRead: number): boolean {
    this.length += bytesRead;
    if (this.length > this.maxBytes) {
      throw new Error(`it is over ${this.maxBytes} bytes; check the path`);
    }
    this.pieces.push(Buffer.from(this.chunk.subarray(0, bytesRead)));
    return bytesRead > 0;
  }

  text(): string {
    const text = decodeText(Buffer.concat(this.pieces));
    if (!text.includes('\0')) return text;
    throw new Error('it has NUL bytes, so it is damaged, or UTF-16 with no BOM; save it as UTF-8');
  }
}

function unreadable(path: string, error: unknown): InputError {
  const why = EXPLANATIONS[codeOf(error) ?? ''] ?? messageOf(error);
  return new InputError(`cannot read ${path}: ${why}`, { cause: error });
}
