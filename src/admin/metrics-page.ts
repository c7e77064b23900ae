import { BUCKET_SECONDS, type Histogram } from '../values/histogram.js';

export type Sample = readonly [labels: Readonly<Record<string, string>>, value: number];

export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

/** Prometheus's text format. A client library would cost 2 MB on every node. */
export class Page {
  private readonly families: string[] = [];

  /** A name that ends in `_total` is a counter. */
  add(name: string, help: string, samples: number | readonly Sample[]): void {
    const all: readonly Sample[] = typeof samples === 'number' ? [[{}, samples]] : samples;
    // Prometheus takes a series only once.
    const sums = new Map<string, number>();
    for (const [labels, value] of all) {
      const series = name + labelText(labels);
      sums.set(series, (sums.get(series) ?? 0) + value);
    }
    if (sums.size > 0)
      this.addFamily(name, help, name.endsWith('_total') ? 'counter' : 'gauge', [...sums]);
  }

  addHistogram(name: string, help: string, { counts, sumSeconds }: Histogram): void {
    let total = 0;
    const buckets = [...BUCKET_SECONDS, '+Inf'].map((le, index): [string, number] => {
      total += counts[index] ?? 0;
      return [`${name}_bucket{le="${le}"}`, total];
    });
    this.addFamily(name, help, 'histogram', [
      ...buckets,
      [`${name}_sum`, sumSeconds],
      [`${name}_count`, total],
    ]);
  }

  text(): string {
    return this.families.join('\n');
  }

  private addFamily(name: string, help: string, type: string, values: [string, number][]): void {
    const lines = values.map(
      ([series, value]) => `${series} ${value === Infinity ? '+Inf' : value}\n`,
    );
    this.families.push(`# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join('')}`);
  }
}

function labelText(labels: Sample[0]): string {
  const pairs = Object.entries(labels).map(
    ([key, value]) => `${key}="${value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`,
  );
  return pairs.length > 0 ? `{${pairs.join()}}` : '';
}
