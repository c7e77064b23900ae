/** The thread that `parseYamlAside` starts. */
import { parentPort, workerData } from 'node:worker_threads';
import { InputError } from './errors.js';
import { parseYaml } from './yaml.js';

export type YamlOutcome = { readonly value: unknown } | { readonly refusal: string };

function outcomeOf([text, path]: readonly [string, string]): YamlOutcome {
  try {
    return { value: parseYaml(text, path) };
  } catch (error) {
    if (error instanceof InputError) return { refusal: error.message };
    throw error;
  }
}

parentPort?.postMessage(outcomeOf(workerData as [string, string]));
