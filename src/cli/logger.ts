import type { Settings } from '../config/schema.js';
import type { Log } from '../values/log.js';
import { printable, printableJson } from '../values/text.js';
import { reopenTerminal } from './terminal-output.js';

type Level = Settings['logLevel'];
type Fields = Readonly<Record<string, unknown>>;

const LEVELS: readonly Level[] = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];
// Several thousand lines. Past it, a reader that has stopped costs lines, not memory or traffic.
const MAX_BACKLOG_BYTES = 1024 * 1024;
const MAX_LINE_LENGTH = 2000;

export interface Logger extends Log {
  /** The least that is logged. */
  level: Level;
}

/** JSON lines on standard output, or readable ones on a terminal. */
export function createLogger(least: Level, onDrop: () => void): Logger {
  const { stdout } = process;
  const output = (stdout.isTTY ? reopenTerminal() : undefined) ?? stdout;
  const format = stdout.isTTY ? readable : json;
  const at = (level: Level) => (fields: Fields, message: string) => {
    if (LEVELS.indexOf(level) < LEVELS.indexOf(logger.level)) return;
    if (output.writableLength > MAX_BACKLOG_BYTES) return onDrop();
    const line = format(level, new Date().toISOString(), fields, message);
    output.write(`${line}\n`, (error) => error && onDrop());
  };
  const logger: Logger = {
    level: least,
    debug: at('debug'),
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
  };
  return logger;
}

function json(level: Level, time: string, fields: Fields, msg: string): string {
  return printableJson(JSON.stringify({ level, time, ...fields, msg }));
}

function readable(level: Level, time: string, fields: Fields, message: string): string {
  // The message of one of the pool's events says all that its fields do.
  const details = Object.entries('type' in fields ? {} : fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ` ${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`);
  const text = printable(`${message}${details.join('')}`, MAX_LINE_LENGTH);
  return `${time.slice(11, 23)} ${level.padEnd(5)} ${text}`;
}
