import type { Random } from '../../values/backoff.js';
import type { Backend } from '../backend.js';
import type { PoolSettings } from '../surroundings.js';
import type { PoolChange, ProbeResult, Question } from '../types.js';
import type { Memory, Ration } from './ration.js';
import type { Tasks } from './tasks.js';

/** What the tasks need of the pool. */
export interface WatchHost {
  readonly random: Random;
  settings(): PoolSettings;
  /** See `Prober.canaries`. */
  canaries(): readonly Question[];
  /** How long apilb has been paused in all, which the tasks' clock leaves out. */
  pausedMs(): number;
  /** Whether this node has clients on it, or would send the next one there. */
  isInUse(backend: Backend): boolean;
  hasLostAddress(host: string): boolean;
  /** `done` runs at the start of a turn. Returns a function that abandons the probe. */
  send(
    backend: Backend,
    question: Question,
    isOnNewConnection: boolean,
    done: (result: ProbeResult, now: number) => void,
    accepted: () => void,
  ): () => void;
  /** Closes the connections that probes keep to it. */
  forget(backend: Backend): void;
  /** Takes a turn, after news that came from outside one. */
  wake(): void;
  healthChanged(): void;
  emit(change: PoolChange): void;
  wallNow(): number;
}

/** What a task may see and do. */
export interface Context extends WatchHost {
  /** It stands still while apilb is paused, so such time counts against no server. */
  readonly clock: Tasks;
  /** Noted when a convicted server was soon well again, so that the cut gained little. It holds for all servers. */
  readonly needlessCut: Memory;
  /** A draw shows that all servers fail a question, so it then rests for all of them. */
  readonly drawRests: Readonly<Record<Question, Ration>>;
  /** Noted when a client's bytes got through only after a retransmission. */
  readonly packetLoss: Memory;
  /** The other servers that are probed, the usable ones first. */
  othersThan(backend: Backend): Backend[];
  /** False for a real request while those are turned off. */
  mayAsk(question: Question): boolean;
  /** Publishes its health now, and not at the end of the turn. */
  announce(backend: Backend): void;
}
