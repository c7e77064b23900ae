import { printable, printableJson } from '../../values/text.js';

type Grade = 'ok' | 'warn' | 'FAIL';

/** Prints each finding as it is made, or all of them as JSON at the end. */
export class Report {
  private readonly findings: { grade: string; subject: string; finding: string }[] = [];

  constructor(private readonly isJson = false) {}

  add(grade: Grade, subject: string, finding: string): void {
    this.findings.push({ grade: grade.toLowerCase(), subject, finding });
    if (!this.isJson) console.log(`${grade.padEnd(4)}  ${printable(`${subject}: ${finding}`)}`);
  }

  /** Returns the exit code. */
  end(): number {
    const { findings } = this;
    const ok = findings.every(({ grade }) => grade !== 'fail');
    if (this.isJson) console.log(printableJson(JSON.stringify({ ok, findings })));
    return ok ? 0 : 1;
  }
}
