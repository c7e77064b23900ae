import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { codeOf, messageOf, OperationError } from '../../values/errors.js';

const LIMIT_MS = 200_000; // systemd's own 90 s to stop a unit, and 90 s to start it

export async function systemctl(...args: string[]): Promise<string> {
  try {
    const command = ['--no-ask-password', ...args];
    return (await promisify(execFile)('systemctl', command, { timeout: LIMIT_MS })).stdout;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') {
      throw new OperationError('systemctl is not on PATH; apilb adopt needs a node with systemd');
    }
    const said = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
    throw new OperationError(`systemctl ${args.join(' ')} failed: ${said.replace(/\s+/g, ' ')}`);
  }
}

export async function propertyOf(unit: string, name: string): Promise<string> {
  return (await systemctl('show', '--value', `--property=${name}`, '--', unit)).trim();
}

export async function isActive(unit: string): Promise<boolean> {
  return (await propertyOf(unit, 'ActiveState')) === 'active';
}
