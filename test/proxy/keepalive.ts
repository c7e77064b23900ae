import { readFileSync } from 'node:fs';

const hex = (port = 0) => port.toString(16).toUpperCase().padStart(4, '0');

/** When the kernel will send its first keepalive to that peer, if it is going to. */
export function keepaliveDueMs(peer: { localPort?: number; remotePort?: number }) {
  const row = new RegExp(`:${hex(peer.remotePort)} \\w+:${hex(peer.localPort)} 01 \\S+ 02:(\\w+)`);
  const hundredths = row.exec(readFileSync('/proc/self/net/tcp', 'utf8'))?.[1];
  return hundredths === undefined ? undefined : parseInt(hundredths, 16) * 10;
}
