import { codeOf, InputError, messageOf } from '../../values/errors.js';
import { readTextFile, readTextFileAsync } from '../../values/text-file.js';
import { printable } from '../../values/text.js';
import { readCurrentContext, type KubeconfigCredentials } from './kubeconfig-context.js';

/** The kubeconfig, or a file that it names, is not there yet, as during TLS bootstrap. */
export class KubeconfigMissingError extends InputError {}

type Content = string | InputError;

/** A kubeconfig's current context, followed as it and the files that it names change. */
export class Kubeconfig {
  /** What each file held when `outcome` was worked out. Times and sizes can miss a change. */
  private files = new Map<string, Content>();
  private outcome: KubeconfigCredentials | InputError | undefined;
  private good: KubeconfigCredentials | undefined;
  private refreshing: Promise<void> | undefined;

  constructor(readonly path: string) {}

  /** Gives the same object for as long as no file changes. It waits for the disk. */
  read(): KubeconfigCredentials {
    this.update(new Map([...this.files.keys()].map((path) => [path, tryRead(path)])));
    return this.latest();
  }

  /** Looks for a change off the event loop. Only a file that is newly named is read on it. */
  refresh(): Promise<void> {
    const readAll = async (): Promise<void> => {
      const fresh = new Map<string, Content>();
      for (const path of [...this.files.keys()]) {
        fresh.set(
          path,
          await readTextFileAsync(path).catch((error: unknown) => failure(path, error)),
        );
      }
      this.update(fresh);
    };
    return (this.refreshing ??= readAll().finally(() => (this.refreshing = undefined)));
  }

  /** As of the last `read` or `refresh`. */
  latest(): KubeconfigCredentials {
    const outcome = this.outcome ?? this.load(new Map());
    if (outcome instanceof InputError) throw outcome;
    return outcome;
  }

  lastGood(): KubeconfigCredentials | undefined {
    return this.good;
  }

  private update(fresh: ReadonlyMap<string, Content>): void {
    const isSame = ([path, content]: [string, Content]): boolean => {
      const held = this.files.get(path);
      return typeof held === typeof content && held?.toString() === content.toString();
    };
    if (!this.outcome || ![...fresh].every(isSame)) this.load(fresh);
  }

  private load(fresh: ReadonlyMap<string, Content>): KubeconfigCredentials | InputError {
    this.files = new Map();
    try {
      this.good = this.outcome = readCurrentContext(this.path, (path) => {
        // One read of a file that holds both, so that a rotation cannot part certificate and key.
        const content = this.files.get(path) ?? fresh.get(path) ?? tryRead(path);
        this.files.set(path, content);
        if (content instanceof InputError) throw content;
        return content;
      });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.outcome = error;
    }
    return this.outcome;
  }
}

function tryRead(path: string): Content {
  try {
    return readTextFile(path);
  } catch (error) {
    return failure(path, error);
  }
}

function failure(path: string, error: unknown): InputError {
  return codeOf((error as Error).cause) === 'ENOENT'
    ? new KubeconfigMissingError(`${printable(path)} does not exist yet`)
    : new InputError(printable(messageOf(error)));
}
