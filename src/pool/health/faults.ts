/** What can be wrong with a server. Its health and the cuts of its connections both follow from here. */
import type { CutReason, Health, ProbeKind } from '../types.js';
import type { Speed } from './speed.js';

interface Kind {
  readonly health: Health;
  /** Undefined if its connections are left alone. */
  readonly cut: CutReason | undefined;
  /** The probe that shows the fault. */
  readonly probe: ProbeKind;
}

/** The gravest first. */
export const FAULTS = {
  silent: { health: 'down', cut: 'down', probe: 'life' },
  refusing: { health: 'down', cut: 'down', probe: 'life' },
  stopping: { health: 'shutting-down', cut: undefined, probe: 'readiness' },
  slow: { health: 'unready', cut: 'slow', probe: 'request' },
  unwritable: { health: 'unready', cut: 'slow', probe: 'write' },
  flapping: { health: 'unready', cut: 'flapping', probe: 'readiness' },
  unready: { health: 'unready', cut: 'unready', probe: 'readiness' },
} as const satisfies Record<string, Kind>;

export interface Fault {
  readonly kind: keyof typeof FAULTS;
  readonly reason: string;
  /** Until a fault is confirmed, the server still gets clients. */
  readonly isConfirmed: boolean;
  /** When it was first seen. The other servers are asked then, to see whether they share it. */
  readonly since: number;
  /** A witness's probe must be sent from this time on. */
  readonly witnessFrom: number;
  /** From when it has lasted long enough for a cut; 0 if it need not last. */
  readonly ripeAt: number;
  /** For `slow` and `unwritable`, the timing of the requests that lag. */
  readonly speed?: Speed;
}
