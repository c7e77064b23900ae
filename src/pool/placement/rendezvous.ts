/**
 * Rendezvous hashing: how strongly a node is drawn to a server. Nodes that never meet spread evenly,
 * and a server's coming or going moves only its own share. Every release must give the same weights,
 * or an upgrade would move the whole fleet.
 */
export function weightOf(nodeName: string, address: string): number {
  const text = `${nodeName.toLowerCase()} ${address}`;
  // FNV-1a alone leaves names that differ in one digit close together, so each step is mixed too.
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++)
    hash = mix(Math.imul(hash ^ text.charCodeAt(at), 0x01000193));
  return hash >>> 0;
}

/** With the constants of MurmurHash3's last step. */
function mix(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
