/** What the balancer tells its readers of the fence. */
import type { FenceOutcome, FenceReason } from './fence-report.js';

/** A `failing` fence runs, and says that it cannot protect pods. */
export type FenceState = 'running' | 'failing' | 'stopped';

export interface PodEnding {
  readonly address: string;
  readonly connections: number;
  readonly reason: FenceReason;
  readonly outcome: FenceOutcome;
  /** The first few. */
  readonly clients: readonly string[];
}

export type TimedPodEnding = { readonly time: string } & PodEnding;

export type FenceChange =
  | { readonly type: 'fence'; readonly state: FenceState; readonly reason: string }
  | { readonly type: 'fenced'; readonly address: string; readonly reason: FenceReason | null }
  | ({ readonly type: 'pods' } & PodEnding);

export type FenceEvent = { readonly time: string } & FenceChange;

const DEEDS: Readonly<Record<FenceOutcome, string>> = {
  ended: 'ended',
  failed: 'could not end',
  'would-end': 'would have ended',
};

export function isFenceEvent(event: { readonly type: string }): event is FenceEvent {
  return ['fence', 'fenced', 'pods'].includes(event.type);
}

export function describeFence(change: FenceChange): string {
  switch (change.type) {
    case 'fence':
      return `the fence is ${change.state}: ${change.reason}`;
    case 'fenced':
      return change.reason === null
        ? `the fence no longer keeps pods off ${change.address}`
        : `the fence keeps pods off ${change.address}, which is ${change.reason}`;
    case 'pods': {
      const { address, connections, reason, outcome, clients } = change;
      const count = `${connections} connection${connections === 1 ? '' : 's'}`;
      const whose = clients.length > 0 ? `: ${clients.join(', ')}` : '';
      return `the fence ${DEEDS[outcome]} ${count} of pods to ${address}, which was ${reason}${whose}`;
    }
  }
}

export function isFenceTrouble(change: FenceChange): boolean {
  if (change.type === 'fence') return change.state !== 'running';
  return change.reason === 'convicted' || (change.type === 'pods' && change.outcome === 'failed');
}
