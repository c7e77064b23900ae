/** Whether the server takes new connections, which the kept probe connection cannot show. */

type State =
  | { readonly name: 'open'; readonly provenAt: number }
  | { readonly name: 'testing'; readonly since: number }
  | { readonly name: 'closed'; readonly reason: string };

export class Admission {
  private state: State = { name: 'open', provenAt: -Infinity };

  get name(): State['name'] {
    return this.state.name;
  }

  get whyClosed(): string | undefined {
    return this.state.name === 'closed' ? this.state.reason : undefined;
  }

  /** Whether a connection that was opened at this time or later has worked. */
  isProvenSince(time: number): boolean {
    return this.state.name === 'open' && this.state.provenAt >= time;
  }

  /** When a test with no answer has `failed`. */
  deadline(stallMs: number): number {
    return this.state.name === 'testing' ? this.state.since + stallMs : Infinity;
  }

  questioned(now: number): void {
    if (this.state.name === 'open') this.state = { name: 'testing', since: now };
  }

  /** A life probe, sent at this time, was answered. */
  admitted(sentAt: number): void {
    this.state = { name: 'open', provenAt: sentAt };
  }

  failed(reason: string): void {
    this.state = { name: 'closed', reason };
  }

  /** No kept connection is left to hide anything, or this machine could not ask. */
  forget(): void {
    this.state = { name: 'open', provenAt: -Infinity };
  }
}
