/** What native/module.c offers. A number in place of a result is a negative errno. */
import type { Address } from '../values/address.js';
import type { Slot } from './relay.js';

// native/relay.h has the same two lists.
export enum Event {
  Accepted,
  ClientSent,
  ClientEnded,
  Connected,
  Answered,
  Ended,
  Failed,
  Stalled,
  Closed,
}

export enum Count {
  Sent,
  Received,
  Unanswered,
  SinceSentMs,
  SinceReceivedMs,
  SinceAskedMs,
  Backlogged,
  Length,
}

/** A link's id goes to another link as soon as it is over. */
export interface Engine {
  /** Binds `host` and `port` if `fd` is -1. */
  listen(listener: number, fd: number, host: string, port: number): Address | number;
  unlisten(listener: number): void;
  dial(link: number, slot: Slot, host: string, port: number): void;
  send(link: number, slot: Slot, bytes: Uint8Array): void;
  drop(link: number, slot: Slot): void;
  splice(link: number, slot: Slot): void;
  /** Fills in `counts`, as `finish` and `Event.Closed` also do. */
  report(link: number): void;
  retransmits(link: number): number;
  client(link: number): Address | undefined;
  finish(link: number, reset: boolean): void;
}

/** What Node has no call for. These need no `start`, and serve with either relay. */
export interface ProcessCalls {
  /** Hands malloc's free pages back to the kernel. */
  readonly trim: () => void;
  /** Keeps each page of Node and its libraries in memory once it has been used. */
  readonly lockProgram: () => number;
  /** To a unix socket, without waiting. An abstract name starts with a NUL. */
  readonly sendDatagram: (name: Uint8Array, bytes: Uint8Array) => number;
}

export interface NativeModule extends ProcessCalls {
  start(
    /** `value` is a listener, a slot, or a number of bytes: for `ClientSent`, in `scratch`. */
    onEvent: (event: Event, link: number, value: number, errno: number) => void,
    scratch: Uint8Array,
    counts: Float64Array,
    openingLimitBytes: number,
    stallMs: number,
    keepaliveMs: number,
    backlog: number,
    windowUpdateBytes: number,
    askingBytes: number,
  ): Engine | number;
}
