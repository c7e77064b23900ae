import type { LabApiServer } from '../../test/lab/index.js';

/** Reads a server's metrics, and returns a function that adds up the series that match. */
export async function readMetrics(server: LabApiServer): Promise<(series: RegExp) => number> {
  const { status, body } = await server.get('/metrics');
  if (status !== 200) throw new Error(`${server.address} answered /metrics with ${status}`);
  const lines = body.split('\n');
  return (series) =>
    sum(lines.filter((line) => series.test(line)).map((line) => Number(line.split(' ').at(-1))));
}

export function sum(values: number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
