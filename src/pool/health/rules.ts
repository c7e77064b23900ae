/** Every number behind health checks, canaries and trials that no setting gives. */
import type { Backoff } from '../../values/backoff.js';
import type { Rationing } from './ration.js';

// Health checks

/** Failures in a row that take a server out. One may be a blip. */
export const FAILURES_TO_GO_OUT = 2;
/** A check with no answer by then makes the server suspect. A good one takes milliseconds. */
export const SLOW_CHECK_MS = 500;
/** A check with no answer by then has failed. Both of a server's etcd checks time out sooner. */
export const CHECK_LIMIT_MS = 10_000;
/** Between checks while anything is amiss. A server that comes back is found within `maxMs`. */
export const RECHECKS: Rationing = { firstMs: 1000, maxMs: 10_000, memoryMs: 10_000 };
/** Between checks that are answered, though not with a prompt 200, until the routine is sooner. */
export const UNSETTLED_CHECKS: Backoff = { firstMs: 1000, maxMs: 3_600_000 };
/** Between the two tests that bring a server back. It doubles for one that keeps going out. */
export const PENALTY: Rationing = { firstMs: 2000, maxMs: 60_000, memoryMs: 120_000 };
/**
 * Under `--balance home`, how much less often an unused server is checked. With any more, the server
 * would close the probes' connection, which it does after 90 idle seconds.
 */
export const UNUSED_FACTOR = 7;
/** When this machine has been unable to probe for this long, what it knew is out of date. */
export const BLIND_MS = 60_000;

// The canary

/** A canary is overdue this long into a wait. A liveness probe and six rounds then fit in 2 s. */
export const OVERDUE_MS = 680;
/** The relay reports a wait after 500 ms. An older one has outlasted a canary, so it is not counted. */
export const FRESH_WAIT_MS = 750;
/** Between canaries while clients wait. `maxMs` bounds what one slow request costs the server. */
export const WAIT_ALARMS: Rationing = { firstMs: 500, maxMs: 4000, memoryMs: 5000 };
/** Between canaries for any other reason. Each `kubectl` that exits is one. */
export const OTHER_ALARMS: Rationing = { firstMs: 500, maxMs: 10_000, memoryMs: 5000 };
/** After an acquittal the question rests, or a fleet's trials would keep busy servers busy. */
export const ACQUITTAL_RESTS: Rationing = { firstMs: 500, maxMs: 8000, memoryMs: 5000 };
/** After a draw the question rests, so that a fleet adds little to a fault that all servers have. */
export const DRAW_RESTS: Rationing = { firstMs: 1000, maxMs: 20_000, memoryMs: 30_000 };
/** After a 429 it rests longer. At `maxMs` a node's trials cost less than its kubelet's heartbeat. */
export const OVERLOAD_RESTS: Rationing = { firstMs: 5000, maxMs: 60_000, memoryMs: 30_000 };
/** After a short failure a server gets a canary every `gapMs`, to catch the start of the next. */
export const CLOSE_WATCH = { forMs: 10_000, gapMs: 500 } as const;
/** Under `--pods`, between liveness probes. With a trial and the fence, a freeze then costs under 5 s. */
export const PODS_LIFE_MS = 1500;
/** Under `--pods`, between reads. A lost etcd then costs under 8 s. */
export const PODS_READ_MS = 4000;

// The trial

/** Lost rounds that convict. Each one more makes a conviction by chance four times as rare. */
export const ROUNDS = 6;
/** The least time before a round counts as lost. A pass that comes later, and is timely, still acquits. */
export const ROUND_MS = 180;
/** All the others in a control plane of five. */
export const MAX_WITNESSES = 4;
/** An answer is timely if it takes no more than this many times as long as the witness's. */
export const SLOWER_BY = 4;
/** How long a patient trial lasts. It outlasts a stall of 5 s, and leaves a leader 4 of its 10 s. */
export const PATIENT_TRIAL_MS = 6000;
/** A patient trial has time for one more round, and meets the troubles in which chance convicts. */
export const PATIENT_ROUNDS = 7;
/**
 * The rounds of a patient trial once the accused has said 429. Refused clients come back after a second,
 * so seven rounds, a second apart, would meet the same crowd each time.
 */
export const OVERLOAD_ROUNDS = 10;
/** After a cut that gained little, trials are patient for this long, so such cuts come once an hour. */
export const PATIENCE_MEMORY_MS = 3_600_000;
/** For this long new clients avoid a server that failed as a witness. */
export const AVOID_MS = 30_000;

// One dead connection

/** Retransmissions in a row that show a connection to be dead. The third comes after 1.4 s. */
export const DEAD_TRIES = 3;
/** On a link that has been losing packets it takes one more, which comes after 3 s. */
export const DEAD_TRIES_ON_LOSSY_LINK = 4;
/** A quiet kubelet meets a lost packet several times in this long, if a tenth of them are lost. */
export const LOSS_MEMORY_MS = 1_800_000;
/** The kernel's next try is then over 25 s after its last, which no heartbeat can wait for. */
export const HOPELESS_TRIES = 7;
/** By then the kernel has sent a lost request again. On a slow link it is stretched. */
export const RETRANSMITS_WITHIN_MS = 1500;
/** Between looks while no connection retransmits. One that starts to is seen before its third try. */
export const CALM_LOOK_MS = 1000;
/** Traffic waits while connections are looked at, and this many take a few milliseconds. */
export const MAX_LOOKS_AT_ONCE = 500;
