import { List, type Entry } from '../values/list.js';

const DELAY_MS = 1000;

export interface Keeper {
  readonly keepaliveEntry: Entry<Keeper>;
  keepAlive(): void;
}

/**
 * Keepalive takes four system calls a socket and does nothing this early, so a brief link never has
 * it. The kernel counts the silence from the last packet, whenever it is turned on.
 */
export class LateKeepalive {
  private readonly owed = new List<Keeper>();
  private armed = false;

  add(keeper: Keeper): void {
    this.owed.add(keeper.keepaliveEntry);
    if (this.armed) return;
    this.armed = true;
    setTimeout(() => this.sweep(), DELAY_MS).unref();
  }

  remove(keeper: Keeper): void {
    this.owed.delete(keeper.keepaliveEntry);
  }

  private sweep(): void {
    this.armed = false;
    for (const keeper of this.owed) {
      this.remove(keeper);
      keeper.keepAlive();
    }
  }
}
