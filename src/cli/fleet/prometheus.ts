/** Instant queries to Prometheus's HTTP API. */
import { once } from 'node:events';
import { get as getHttp, type IncomingMessage } from 'node:http';
import { get as getHttps } from 'node:https';
import type { Kind } from '../../config/kinds.js';
import { codeOf, InputError, messageOf, OperationError } from '../../values/errors.js';
import { readTextFile } from '../../values/text-file.js';
import { readAnswer } from '../read-answer.js';

const ANSWER_WITHIN_MS = 30_000;
// 5,000 nodes with five servers have about 150,000 of the series asked for, at 200 bytes each.
const MAX_ANSWER_LENGTH = 128 * 1024 * 1024;

export type Labels = Readonly<Record<string, string | undefined>>;

export interface Sample {
  readonly labels: Labels;
  readonly value: number;
}

interface Answer {
  readonly error?: string;
  readonly warnings?: readonly string[];
  readonly data?: { readonly result?: unknown };
}

export const prometheusUrl: Kind<URL> = {
  placeholder: 'URL',
  read(text) {
    const spelled = text.includes('://') ? text : `http://${text}`;
    if (/^https?:/i.test(spelled) && URL.canParse(spelled)) return new URL(spelled);
    // Not quoted, since it may hold a password.
    throw new InputError('it is not an HTTP URL; write it like http://prometheus.example:9090');
  },
};

export const tokenFile: Kind<string> = {
  placeholder: 'FILE',
  read(path) {
    const token = readTextFile(path).trim();
    if (/^[!-~]+$/.test(token)) return token;
    throw new InputError(`${path} is not a token; it must hold one word, and nothing else`);
  },
};

export class Prometheus {
  constructor(
    private readonly url: URL,
    private readonly token: string | undefined,
    private readonly signal?: AbortSignal,
  ) {}

  async query(expression: string): Promise<Sample[]> {
    const url = new URL(this.url);
    url.pathname = `${url.pathname.replace(/\/+$/, '')}/api/v1/query`;
    url.searchParams.set('query', expression);
    const [status, body] = await this.get(url);
    if (status === 401 || status === 403) {
      throw this.failure(`HTTP ${status}`, 'give --token-file, or user:password@ in the URL');
    }
    try {
      const { error, warnings = [], data } = JSON.parse(body) as Answer;
      // Thanos and its like warn when a part of the data is missing.
      const problem = error ?? warnings[0];
      if (problem !== undefined) throw this.failure(problem, 'look at its log');
      const result = data?.result as { metric: Labels; value: [number, string] }[];
      return result.map(({ metric, value }) => ({
        labels: { ...metric },
        value: Number(value[1]),
      }));
    } catch (error) {
      if (error instanceof OperationError) throw error;
      throw this.failure(`HTTP ${status}, with no query result`, 'give the URL up to /api/v1');
    }
  }

  private async get(url: URL): Promise<[status: number, body: string]> {
    const headers = this.token === undefined ? {} : { authorization: `Bearer ${this.token}` };
    const get = url.protocol === 'https:' ? getHttps : getHttp;
    let deadline: NodeJS.Timeout | undefined;
    try {
      const request = get(url, { headers, agent: false, signal: this.signal });
      deadline = setTimeout(() => request.destroy(new Error('timed out')), ANSWER_WITHIN_MS);
      const [response] = (await once(request, 'response')) as [IncomingMessage];
      // From here on, a failure also breaks off the response, and is reported from there.
      request.on('error', () => undefined);
      return [response.statusCode ?? 0, await readAnswer(response, MAX_ANSWER_LENGTH)];
    } catch (error) {
      if (this.signal?.aborted) throw this.failure('no answer within --timeout', 'allow longer');
      const why = codeOf(error) ?? messageOf(error);
      const isUntrusted = /SELF_SIGNED|UNABLE_TO_/.test(why);
      throw this.failure(
        why,
        isUntrusted ? 'name its CA in NODE_EXTRA_CA_CERTS' : 'check --prometheus',
      );
    } finally {
      clearTimeout(deadline);
    }
  }

  private failure(why: string, fix: string): OperationError {
    const { origin, pathname } = this.url;
    return new OperationError(`cannot query Prometheus at ${origin}${pathname} (${why}); ${fix}`);
  }
}
