/** The pool's durations that no setting gives. Those of checks and trials are in health/rules.ts. */

// The clock

/** An alarm that is this late shows that the process was not running. */
export const PAUSE_MS = 300;
/** After a pause the clock is read this often, so that the next pause loses little of the time. */
export const CLOCK_READ_MS = 100;
/** One pause suggests more, so those readings go on for this long after it. */
export const AFTER_PAUSE_MS = 5000;
/** However far off the next task is, timers hold no more than 24 days. */
export const LONGEST_SLEEP_MS = 3_600_000;
/** After a rule has looked at many connections, it rests for this long for each. */
export const REST_PER_CONNECTION_MS = 0.02;

// Round trips

/** Scheduling noise on a busy node, which says nothing about the server. */
export const NOISE_MS = 200;
/** No time-out stretches further, since client-go's own ping would notice soon after. */
export const MAX_STRETCH_MS = 30_000;

// Placement

/** For this long after a cut no client returns to its server. After a `dead` one, new clients avoid it too. */
export const MEMORY_MS = 30_000;
/** A server's first client has it watched within this time. Sooner would be a turn for each client. */
export const FIRST_CLIENT_MS = 250;
/** As in Happy Eyeballs. */
export const RIVAL_MS = 250;
/** For this long a slow member is still a better bet than a last resort. */
export const RIVAL_PATIENCE_MS = 1000;
/** One more replayed handshake is allowed this often. */
export const REPLAY_REFILL_MS = 5000;
/** After a lull this long the rotation starts afresh. */
export const LULL_MS = 60_000;
/** Where they matter, this machine's addresses are looked at this often, since a VIP moves. */
export const ADDRESS_REVIEW_MS = 5000;
/** Round trips that differ by less than this are all near. */
export const NEAR_MARGIN_MS = 0.5;

// Moves

/** No bytes either way for this long is a quiet moment. */
export const QUIET_MS = 100;
/** A kubelet asks something at least this often. */
export const ASKS_WITHIN_MS = 15_000;
/** Between looks at a client that has not asked anything for longer than that. */
export const STREAM_LOOK_MS = 4000;
/** Between looks at a connection that is due for a move, and has had no quiet moment. */
export const STREAM_GAP_MS = 1500;
/** A canary that has passed lets clients return to its server for this long. */
export const VOUCHES_FOR_MS = 10_000;
/** How long a drain waits for a quiet moment. */
export const QUIET_WAIT_MS = 10_000;
/** A request this old is taken to be answered. It is as long as fits between two renewals. */
export const ANSWERED_WITHIN_MS = 8000;
/** The server's own limit on a request. Bytes that are unanswered for longer await nothing. */
export const REQUEST_LIMIT_MS = 60_000;
/** How long a member must stay ready before clients are brought back from a last resort. */
export const MEMBER_STAYED_MS = 5000;

// Reports

export const REPORTS = {
  /** A pause of apilb's that is this long is told of, and so is a client's wait that is this long. */
  pauseMs: 2000,
  waitMs: 5000,
  /** Between looks at a client that waits. */
  lookMs: 1000,
  /** A wait is told of when it ends, or at this age, by which any cut would have come. */
  unendedMs: 20_000,
  /** Waits on one server that end within this time make one event. */
  eventGapMs: 10_000,
} as const;

// Membership

export const FORMER_KEPT_MS = 7 * 24 * 3_600_000;
/** A server that was stopped is seen to be so well within this, even by a node that seldom probes it. */
export const GONE_LAPSES_MS = 300_000;
/** By then a dial of a fallback has usually been answered, or given up. */
export const FALLBACK_LOOK_MS = 1000;
