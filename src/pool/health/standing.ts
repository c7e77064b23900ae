/** Whether the server is given clients. It goes out at once, and needs two good checks to return. */
import type { Verdict } from '../types.js';
import type { Penalty } from './penalty.js';

export class Standing {
  /** Undefined while it is in. After one good check, `recoversAt` is when the second may count. */
  outage: (Verdict & { readonly since: number; readonly recoversAt?: number }) | undefined;

  constructor(private readonly penalty: Penalty) {}

  wentOut(verdict: Verdict, since: number): void {
    const { outage } = this;
    const goesOn = outage && outage.recoversAt === undefined;
    this.outage = { ...verdict, since: goesOn ? outage.since : since };
  }

  passed(now: number): void {
    const { outage, penalty } = this;
    if (outage && outage.recoversAt === undefined) {
      penalty.lapsed(outage.since, now);
      this.outage = { ...outage, recoversAt: now + penalty.recoveryMs(now) };
    } else if (now >= (outage?.recoversAt ?? Infinity)) this.outage = undefined;
  }
}
