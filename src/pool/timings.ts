/** Every duration that the pool uses, and that no setting gives. */
import type { Backoff } from '../values/backoff.js';

// The clock

/** An alarm that is this late shows that the process was not running. */
export const PAUSE_MS = 300;
/** While silence is timed, the clock is read this often, so that a pause loses little of it. */
export const HEARTBEAT_MS = 100;
/** One pause suggests more, so the heartbeat goes on for this long after it. */
export const AFTER_PAUSE_MS = 5000;
/** However far off the next task is, timers hold no more than 24 days. */
export const LONGEST_SLEEP_MS = 3_600_000;

// Shares of the stall time-out, which is 2 s unless it is set or stretched

/** A probe with no answer raises a doubt. */
export const SLOW_PROBE_SHARE = 1 / 4;
/** The kept connection has the first chance, since a new one costs the server three times as much. */
export const KEPT_CONNECTION_SHARE = 1 / 8;
/** The least that a life probe is given. */
export const LIFE_PROBE_SHARE = 1 / 2;
/** A real request that takes this long is lagging. */
export const LAG_SHARE = 1 / 2;
/** It has hung. With the half second before it was sent, that is just over a stall time-out. */
export const HANG_SHARE = 7 / 8;
/** Lag that lasts this long is no pause: three answers of a second and a half. */
export const LASTING_LAG_SHARE = 9 / 4;
/** Another server's answer must be this old: after an etcd election, servers resume 500 ms apart. */
export const HEAD_START_SHARE = 3 / 10;

// Probes

/** Longer than both of a server's etcd checks take to time out. */
export const PROBE_LIMIT_MS = 10_000;
/** Between probes of a server that is down or starting. */
export const UNSETTLED: Backoff = { firstMs: 1000, maxMs: 10_000 };
/** Between the first probes of a crowd that joins at once, whose handshakes would hold up traffic. */
export const FIRST_PROBE_GAP_MS = 40;
/** Each cause of suspicion is rationed alone, so that chatter cannot delay the alarm for a request. */
export const SUSPICION_GAPS = {
  request: { firstMs: 500, maxMs: 4000 },
  chatter: { firstMs: 1000, maxMs: 10_000 },
  link: { firstMs: 250, maxMs: 10_000 },
  opening: { firstMs: 1000, maxMs: 30_000 },
} as const satisfies Record<string, Backoff>;
/** A ration starts afresh after this long unused. */
export const RATION_FORGOTTEN_MS = 30_000;
/** Scheduling noise on a busy node, which says nothing about the server. */
export const NOISE_MS = 200;
/** No time-out stretches further, since client-go's own ping would notice soon after. */
export const MAX_STRETCH_MS = 30_000;
/** After this long with no probe possible on this machine, what was known is out of date. */
export const BLIND_MS = 60_000;

// Readiness

/** A server checks etcd once a second and waits 2 s for it, so a 200 can be 3 s out of date. */
export const CACHED_VERDICT_MS = 3200;
/** Between probes while a request hangs and the 200 may be such a one. */
export const RECHECK_MS = 500;
/** Between such spells, since on a server that is merely slow every request would start one. */
export const RECHECK_GAPS: Backoff = { firstMs: 1000, maxMs: 30_000 };
/** Two failed checks must be this far apart. */
export const CONFIRM_MS = 2000;
/** With no client waiting the second may come this much later, since a fleet sees the first at once. */
export const CONFIRM_SPREAD_MS = 5000;
/** A request that has hung this long stands for the first: 0.5 s to notice, 2 s to fail, 2 s more. */
export const HUNG_REQUEST_MS = 4500;
/** A server that is starting says 403 for a while, and that deserves no warning. */
export const STARTING_MS = 30_000;

// Standing and flapping

/** Between the two good probes that bring a server back. It doubles each time that it goes out. */
export const RECOVERY: Backoff = { firstMs: 1000, maxMs: 60_000 };
/** Time in, after which the doubling starts afresh. */
export const STABLE_MS = 300_000;
/** A server is calm this long after its last trouble. Servers leave a shared fault moments apart. */
export const TROUBLE_FREE_MS = 30_000;
/** Failed checks are remembered for six usual probes. */
export const FLAP_MEMORY_MS = 60_000;
/** After a failed check, a server with clients is probed this often, for this long. */
export const WARY_GAP_MS = 2000;
export const WARY_MS = 20_000;

// Real requests

/** Between comparisons that find the server quick. The cap leaves time to leave within 15 s. */
export const AFTER_QUICK: Backoff = { firstMs: 500, maxMs: 7500 };
/** Between comparisons that find no quick server, since the control plane is then slow as a whole. */
export const AFTER_ALL_SLOW: Backoff = { firstMs: 15_000, maxMs: 120_000 };
/** Between requests to a slow server, to see whether it still is. */
export const SLOW_RETEST: Backoff = { firstMs: 5000, maxMs: 60_000 };
/** Between looks for watches whose events could hide an unanswered request. */
export const STREAM_LOOK_MS = 4000;
/** Events that come less often than this leave a silence in which a request is seen to hang. */
export const STREAM_GAP_MS = 1500;
/** Bytes that come this long after a request are not its prompt answer. */
export const PROMPT_ANSWER_MS = 250;
/** A kubelet asks something at least this often; an idle client has nothing hidden. */
export const ASKS_WITHIN_MS = 15_000;

// One connection

/** Between looks at the kernel's count. It doubles while all is acknowledged. */
export const INSPECTION: Backoff = { firstMs: 500, maxMs: 4000 };
/** A request that follows another after this much silence is a new try, not more of an upload. */
export const RETRY_GAP_MS = 2000;
/** A kubelet gives a request 10 s, so less silence than this may be two slow requests. */
export const GIVEN_UP_MS = 11_000;
/** A client that hangs up this soon after the server's hello did not like the certificate. */
export const REJECTED_HELLO_MS = 1000;

// Cuts

/** How long another server's good answer is proof. */
export const PROOF_FRESH_MS = 10_000;
/** The first to answer may be a server that was just out, with a calm one just behind it. */
export const CALM_WAIT_MS = 250;
/** With the 2 s that it takes to show the fault again, a put-off cut comes after 4 to 15 s. */
export const PUT_OFF_MIN_MS = 2000;
export const PUT_OFF_SPREAD_MS = 11_000;

// Placement

/** As in Happy Eyeballs. */
export const RIVAL_MS = 250;
/** For this long a slow member is still a better bet than a last resort. */
export const RIVAL_PATIENCE_MS = 1000;
/** One more replayed handshake is allowed this often. */
export const REPLAY_REFILL_MS = 5000;
/** After a lull this long the rotation starts afresh. */
export const LULL_MS = 60_000;
/** A client whose connection was dead goes elsewhere for this long: the fault may be in the path. */
export const SHUN_MS = 30_000;
/** This machine's addresses and the servers' round trips are looked at this often. */
export const PREFERENCE_REVIEW_MS = 30_000;
/** Round trips that differ by less than this are all near. */
export const NEAR_MARGIN_MS = 0.5;
/** Under `home`, a server that this node has no use for is probed so many times less often. */
export const UNUSED_INTERVAL_FACTOR = 3;

// Moves

/** No bytes either way for this long is a quiet moment. */
export const QUIET_MS = 100;
export const QUIET_POLL_MS = 50;
/** How long a drain waits for a quiet moment. */
export const QUIET_WAIT_MS = 10_000;
export const BUSY_POLL_MS = 1000;
/** The server's own limit on a request. Bytes that are unanswered for longer await nothing. */
export const REQUEST_LIMIT_MS = 60_000;
/** A connection that is younger is not returned: its client is still opening its watches. */
export const YOUNG_MS = 10_000;
/** client-go lists again after a watch that has lasted less than a second. */
export const NEW_WATCH_MS = 1100;
/** How long a member must stay ready before clients are brought back from a last resort. */
export const MEMBER_STAYED_MS = 5000;

// Membership

export const FORMER_KEPT_MS = 7 * 24 * 3_600_000;
