/** Instant queries to Prometheus's HTTP API. */
import { codeOf, messageOf, OperationError } from '../values/errors.js';
import { httpGet, readAnswer } from '../io/http-get.js';

const ANSWER_WITHIN_MS = 30_000;
// 5,000 nodes with five servers have about 130,000 of the series asked for, at 200 bytes each.
const MAX_ANSWER_LENGTH = 128 * 1024 * 1024;
const PART_LABEL = 'apilb_part';

export type Labels = Readonly<Record<string, string | undefined>>;

/** Whether it comes from the query, and so says nothing of whose series it is. */
export function isQueryLabel(label: string): boolean {
  return label === '__name__' || label === PART_LABEL;
}

/** Expressions, by the name that their samples come back under. */
export type Queries<Part extends string = string> = Readonly<Partial<Record<Part, string>>>;

export interface Sample {
  /** The name of the expression that gave it. */
  readonly part: string;
  readonly labels: Labels;
  readonly value: number;
}

export interface Result {
  /** When the query ran, on Prometheus's clock, in seconds. */
  readonly time: number;
  readonly samples: readonly Sample[];
}

type PartOf = (labels: Labels) => string;

interface Answer {
  readonly status?: string;
  /** Google's gateway gives an object. */
  readonly error?: string | { readonly message?: string } | null;
  /** How Prometheus, Thanos and Mimir say that a part of the data is missing. */
  readonly warnings?: readonly string[] | null;
  /** How VictoriaMetrics says it. */
  readonly isPartial?: boolean;
  readonly data: { readonly result: readonly { metric: Labels; value: [number, string] }[] };
}

export class Prometheus {
  constructor(
    private readonly url: URL,
    private readonly headers: ReadonlyMap<string, string>,
    private readonly signal?: AbortSignal,
  ) {}

  /**
   * Asks for all the parts in one query, so that they are of one moment and from one replica. A
   * pattern for `__name__` would be shorter, but some stores refuse one.
   */
  async query(parts: Readonly<Record<string, string>>): Promise<Result> {
    const labelled = Object.entries(parts).map(
      ([part, expression]) => `label_replace(${expression},"${PART_LABEL}","${part}","job",".*")`,
    );
    return this.ask({ query: union(labelled) }, (labels) => labels[PART_LABEL] ?? '');
  }

  /**
   * Asks for each part by itself, which Prometheus answers several times as fast. They are all of
   * the first part's moment, but may come from different replicas.
   */
  async queryApart(parts: Readonly<Record<string, string>>): Promise<Result> {
    const ask = ([part, query]: [string, string], time = NaN): Promise<Result> =>
      this.ask({ query, ...(!isNaN(time) && { time: String(time) }) }, () => part);
    const [first = ['', ''], ...rest] = Object.entries(parts);
    const { time, samples } = await ask(first);
    const others = await Promise.all(rest.map((part) => ask(part, time)));
    return { time, samples: samples.concat(...others.map((other) => other.samples)) };
  }

  private async ask(parameters: Record<string, string>, partOf: PartOf): Promise<Result> {
    const url = new URL(this.url);
    url.pathname = url.pathname.replace(/(\/api\/v1(\/query)?)?\/*$/, '/api/v1/query');
    // Google's store refuses all but the standard ones, such as those that forbid a partial answer.
    for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
    const [status, body] = await this.get(url);
    if (status === 401 || status === 403) {
      throw this.failure(
        `HTTP ${status}`,
        "give --token-file, user:password@ in the URL, or Mimir's tenant as --header X-Scope-OrgID=TENANT",
      );
    }
    try {
      return this.resultOf(status, JSON.parse(body) as Answer, partOf);
    } catch (error) {
      if (error instanceof OperationError) throw error;
      throw this.failure(`HTTP ${status}, with no query result`, fixFor(status));
    }
  }

  private resultOf(httpStatus: number, answer: Answer, partOf: PartOf): Result {
    const { status, error, warnings, isPartial, data } = answer;
    const problem = (typeof error === 'object' ? error?.message : error) ?? warnings?.[0];
    if (problem !== undefined) {
      throw this.failure(withoutValues(problem, this.headers), 'look at its log');
    }
    if (isPartial || httpStatus === 206) {
      throw this.failure('the answer is partial', 'look at its storage nodes');
    }
    if (httpStatus !== 200 || status !== 'success') throw new Error('no success');
    const samples = data.result.map(({ metric: labels, value }) => ({
      part: partOf(labels),
      labels,
      value: Number(value[1]),
    }));
    return { time: Number(data.result[0]?.value[0]), samples };
  }

  private async get(url: URL): Promise<[status: number, body: string]> {
    const headers = { 'cache-control': 'no-store', ...Object.fromEntries(this.headers) };
    try {
      const response = await httpGet(url, {
        headers,
        signal: this.signal,
        withinMs: ANSWER_WITHIN_MS,
      });
      return [response.statusCode ?? 0, await readAnswer(response, MAX_ANSWER_LENGTH)];
    } catch (error) {
      if (this.signal?.aborted) throw this.failure('no answer within --timeout', 'allow longer');
      const why = codeOf(error) ?? messageOf(error);
      const isUntrusted = /SELF_SIGNED|UNABLE_TO_/.test(why);
      throw this.failure(
        why,
        isUntrusted ? 'name its CA in NODE_EXTRA_CA_CERTS' : 'check --prometheus',
      );
    }
  }

  private failure(why: string, fix: string): OperationError {
    const { origin, pathname } = this.url;
    return new OperationError(`cannot query Prometheus at ${origin}${pathname} (${why}); ${fix}`);
  }
}

/** A store's error may repeat the tenant or the token that it was sent. */
function withoutValues(text: string, headers: ReadonlyMap<string, string>): string {
  // A token follows its scheme, and Mimir takes several tenants between bars.
  const parts = [...headers.values()].flatMap((value) => value.split(/[ |]/)).filter(Boolean);
  return parts
    .sort((a, b) => b.length - a.length)
    .reduce((shown, part) => shown.replaceAll(part, '…'), text);
}

/** Each `or` reads all the series on both its sides, so a tree costs much less than a chain. */
function union(expressions: readonly string[]): string {
  if (expressions.length <= 1) return expressions.join('');
  const half = Math.ceil(expressions.length / 2);
  return `(${union(expressions.slice(0, half))} or ${union(expressions.slice(half))})`;
}

function fixFor(httpStatus: number): string {
  if (httpStatus === 429 || httpStatus >= 500)
    return 'it or its gateway is overloaded or down; try again';
  if (httpStatus >= 300 && httpStatus < 400) {
    return 'it redirects, perhaps to https or to a login page; give the final URL, and --token-file if it needs one';
  }
  return "give the URL that /api/v1 follows, such as /prometheus for Mimir or /select/0/prometheus for VictoriaMetrics's cluster";
}
