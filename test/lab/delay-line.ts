import type { Socket } from 'node:net';

/** Writes to a socket after a delay, which may change without reordering the bytes. */
export class DelayLine {
  private readonly waiting: { dueAt: number; bytes: Buffer }[] = [];

  constructor(private readonly socket: Socket) {}

  write(bytes: Buffer, delayMs: number): void {
    this.waiting.push({ dueAt: performance.now() + delayMs, bytes });
    if (this.waiting.length === 1) this.flush();
  }

  private flush(): void {
    for (let next = this.waiting[0]; next && !this.socket.destroyed; next = this.waiting[0]) {
      const earlyMs = next.dueAt - performance.now();
      if (earlyMs > 0) return void setTimeout(() => this.flush(), earlyMs);
      this.socket.write(next.bytes);
      this.waiting.shift();
    }
  }
}
