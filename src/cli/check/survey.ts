import type { Credentials } from '../../balancer/credentials.js';
import { describeUnverified } from '../../balancer/limitations.js';
import { planSources, type SourcePlan } from '../../balancer/source-plans.js';
import type { Settings } from '../../config/schema.js';
import { isUnverified } from '../../health/probe-failure.js';
import { ReadyzProber } from '../../health/readyz-prober.js';
import { tcpProber } from '../../health/tcp-prober.js';
import { reachableAt, reaches } from '../../host/own-address.js';
import type { SavedState } from '../../host/state-format.js';
import { drainEntries, describeUnmatched, unmatchedDrains } from '../../pool/membership/policy.js';
import type { Member, Policy, Prober, ProbeResult } from '../../pool/types.js';
import { isIpAddress, parseAddress, type Address } from '../../values/address.js';
import { checkProtections } from './protections.js';
import type { Report } from './report.js';
import { lacksName, probeOnce } from './try-backend.js';
import { trySource } from './try-source.js';

/** Asks every source once, and probes every backend that they list. */
export class Survey {
  private readonly results = new Map<string, Promise<ProbeResult>>();
  /** By address, with its name and whether it is more than a fallback. */
  private readonly listed = new Map<string, { name: string | null; isMember: boolean }>();
  private readonly prober: Prober;
  private policy: Policy | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly credentials: Credentials,
    private readonly saved: SavedState | undefined,
    private readonly report: Report,
  ) {
    const readyz = new ReadyzProber(credentials.forProbes, () => undefined);
    this.prober = settings.health === 'readyz' ? readyz : tcpProber;
  }

  async run(): Promise<void> {
    let via: Address | undefined;
    const plans = planSources(
      this.settings,
      this.credentials,
      () => via ?? { host: '::', port: 0 },
    );
    const throughApi = plans.filter(({ asks }) => asks === 'kubernetes');
    await Promise.all(plans.filter((p) => !throughApi.includes(p)).map((p) => this.askSource(p)));
    // With no listener of its own to go through, `check` asks a server that answers.
    if (throughApi.length > 0) via = await this.findLiveServer();
    for (const plan of throughApi) {
      if (via) await this.askSource(plan);
      else {
        const fix = 'give one with --fallback';
        this.report.add('FAIL', `source ${plan.name}`, `no known API server answers; ${fix}`);
      }
    }
    if (this.listed.size === 0) this.report.add('FAIL', 'backends', 'no source lists any');
    this.judgePolicy();
    await this.judgeBackends();
  }

  private judgePolicy(): void {
    if (!this.policy) return;
    const known = [
      ...[...this.listed].map(([address, { name }]) => ({ address, name })),
      ...this.remembered().map(({ address, name }) => ({ address, name: name ?? null })),
    ];
    for (const entry of unmatchedDrains(this.policy, known)) {
      this.report.add('FAIL', 'policy', `it ${describeUnmatched(entry)}`);
    }
  }

  private async judgeBackends(): Promise<void> {
    const { settings, credentials, prober, report } = this;
    const addresses = [...this.listed.keys()].sort();
    const results = await Promise.all(addresses.map((address) => this.probe(address)));
    const good = addresses.filter((_, index) => isGood(results[index]));
    const isMember = (address: string): boolean => this.listed.get(address)?.isMember === true;
    for (const address of addresses) {
      await this.judgeBackend(address, isMember(address) || !good.some(isMember) ? 'FAIL' : 'warn');
    }
    const [first] = good;
    const unverified = results.find(isUnverified);
    if (first === undefined && unverified) {
      report.add('warn', 'limitation', describeUnverified(unverified.reason));
    }
    if (first === undefined || settings.health !== 'readyz') return;
    const timeRequest = (): Promise<ProbeResult> => probeOnce(prober, first, 'request');
    await checkProtections(settings, credentials.forProbes(), timeRequest, report);
  }

  private async askSource(plan: SourcePlan): Promise<void> {
    const subject = `source ${plan.name}`;
    const { members = [], policy, error } = await trySource(plan, this.saved);
    const addresses = members.map(({ address }) => address);
    this.policy ??= policy;
    for (const { address, name } of members) {
      const known = this.listed.get(address);
      const isMember = plan.role === 'member' || known?.isMember === true;
      if (!this.isOwn(parseAddress(address, 0))) {
        this.listed.set(address, { name: known?.name ?? name ?? null, isMember });
      } else if (plan.name !== 'kubeconfig') {
        this.report.add('FAIL', subject, `${address} is apilb's own listener; list the servers`);
      }
    }
    const drained = policy ? drainEntries(policy) : [];
    if (error !== undefined) this.report.add('FAIL', subject, error);
    else if (policy) this.report.add('ok', subject, `drains ${drained.join(', ') || 'none'}`);
    else this.report.add('ok', subject, `lists ${addresses.join(', ') || 'nothing'}`);
  }

  private remembered(): Member[] {
    return [Object.values(this.saved?.sources ?? {}), this.saved?.formers ?? []].flat(2);
  }

  private async findLiveServer(): Promise<Address | undefined> {
    const addresses = [...this.listed.keys(), ...this.remembered().map(({ address }) => address)];
    const results = await Promise.all(addresses.map((address) => this.probe(address)));
    const live = addresses.find((_, index) => isGood(results[index]));
    return live === undefined ? undefined : parseAddress(live, 0);
  }

  private probe(address: string): Promise<ProbeResult> {
    const result = this.results.get(address) ?? probeOnce(this.prober, address, 'readiness');
    this.results.set(address, result);
    return result;
  }

  /** A fallback that is gone is only worth a warning while a member is well. */
  private async judgeBackend(address: string, ifBad: 'FAIL' | 'warn'): Promise<void> {
    const subject = `backend ${address}`;
    const result = await this.probe(address);
    if (result.kind === 'ready') this.report.add('ok', subject, result.reason);
    else if (result.kind === 'hidden') {
      const fix = 'a lost etcd would go unnoticed; give credentials with --kubeconfig';
      this.report.add(
        'warn',
        subject,
        `readyz ${result.status}, so readiness is hidden and ${fix}`,
      );
    } else if (result.kind === 'failing') {
      const checks = result.checks.join(', ') || 'a check';
      this.report.add(ifBad, subject, `readyz ${result.status}: ${checks} failed; see its log`);
    } else {
      this.report.add(ifBad, subject, `${result.reason}; check the address, the server and the CA`);
    }
    if (isGood(result) && this.settings.health === 'readyz') await this.judgeName(address);
  }

  /** The kubelet verifies the server for the name by which it reaches apilb. */
  private async judgeName(address: string): Promise<void> {
    const kubeconfig = this.credentials.kubeconfig?.lastGood();
    // The probe has verified that name already.
    if (kubeconfig?.setsServerName) return;
    const server = kubeconfig && parseAddress(kubeconfig.server, 0);
    const [listener] = this.settings.listen;
    const name =
      server &&
      (server.host === 'localhost' || server.port === listener?.port) &&
      !isIpAddress(server)
        ? server.host
        : listener && reachableAt(listener).host;
    if (name === undefined || !(await lacksName(address, name))) return;
    this.report.add(
      this.credentials.forProbes().ca === undefined ? 'warn' : 'FAIL',
      `backend ${address}`,
      `its certificate does not name ${name}, so a kubelet that connects through apilb would refuse it; ` +
        `add ${name} to the certificate (kubeadm: apiServer.certSANs), or set ` +
        `"tls-server-name: kubernetes.default.svc" in the kubelet's kubeconfig`,
    );
  }

  private isOwn(target: Address): boolean {
    return this.settings.listen.some((listener) => reaches(target, listener));
  }
}

function isGood(result: ProbeResult | undefined): boolean {
  return result?.kind === 'ready' || result?.kind === 'hidden';
}
