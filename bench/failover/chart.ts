import { BALANCERS, LABELS } from './balancers.js';
import { formatTime, samplesOf, timesOf, type Results } from './results.js';
import { FAILOVER_ROWS } from './tables.js';

const WIDTH_PX = 820;
const LEFT_PX = 190;
const TOP_PX = 64;
const LINE_PX = 19;
const PX_PER_SECOND = 11;
const AXIS_SECONDS = [0, 10, 20, 30, 40, 50];
const OWN_COLOUR = '#0b62c4';
const PEER_COLOUR = '#8c959f';

function xOf(ms: number): number {
  return Math.round(LEFT_PX + (ms / 1000) * PX_PER_SECOND);
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}

/** A bar for each balancer's median gap under each fault, with a whisker to its worst. */
export function drawChart(results: Results): string {
  const marks: string[] = [];
  let y = TOP_PX;
  for (const { name, title } of FAILOVER_ROWS) {
    if (samplesOf(results, name, 'apilb').length === 0) continue;
    y += LINE_PX;
    marks.push(text(16, y, title, 'font-weight="bold"'));
    for (const balancer of BALANCERS) {
      const [median, worst] = timesOf(samplesOf(results, name, balancer)) ?? [];
      if (!median || !worst) continue;
      y += LINE_PX;
      const colour = balancer === 'apilb' ? OWN_COLOUR : PEER_COLOUR;
      const [end, far] = [xOf(median.ms), xOf(worst.ms)];
      const tip = median.over ? 'l8 6.5l-8 6.5' : 'v13';
      marks.push(
        text(LEFT_PX - 8, y, LABELS[balancer], 'text-anchor="end"'),
        `<path d="M${LEFT_PX} ${y - 11}H${end}${tip}H${LEFT_PX}z" fill="${colour}"/>`,
        median.over ? '' : `<path d="M${end} ${y - 4.5}H${far}m0 -4v8" stroke="#1f2328"/>`,
        text(far + 12, y, formatTime(median)),
      );
    }
    y += LINE_PX / 2;
  }
  const axis = AXIS_SECONDS.flatMap((seconds) => [
    `<path d="M${xOf(seconds * 1000)} ${TOP_PX + LINE_PX}V${y}" stroke="#e4e7eb"/>`,
    text(xOf(seconds * 1000), y + 16, `${seconds} s`, 'text-anchor="middle"'),
  ]);
  const title = "Longest gap between good requests when the client's API server fails";
  const key = 'Bar: median. Whisker: worst. Pointed bar: still stuck when the run ended.';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH_PX} ${y + 32}" width="${WIDTH_PX}" font-family="sans-serif" font-size="12" fill="#1f2328" role="img">`,
    `<title>${title}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(16, 28, title, 'font-size="16" font-weight="bold"'),
    text(16, 48, key),
    ...axis,
    ...marks.filter((mark) => mark !== ''),
    '</svg>\n',
  ].join('\n');
}
