// A rehearsal, or the findings of `checkRuns`, as JUnit XML for a CI server.
import type { Finding } from '../rehearse/check.js';
import type { Rehearsal } from '../rehearse/options.js';
import { taskName, verdictText } from '../rehearse/summary.js';
import { html } from './html.js';

interface Case {
  group: string;
  name: string;
  result?: 'failure' | 'skipped' | undefined;
  message?: string | undefined;
  detail?: string | undefined;
}

/** A task that differs is a failure only if the verdict is one. Some always differ by chance, and must not fail a build. */
export function rehearsalJunit(rehearsal: Rehearsal): string {
  const result = rehearsal.verdict === 'same' ? undefined : 'failure';
  const tasks = rehearsal.tasks.map((task): Case => {
    const { status, reason, missing, extra } = task;
    const base = {
      group: 'tasks',
      name: taskName(task),
      message: reason ?? 'It made other writes than were recorded.',
    };
    if (status === 'same') return base;
    if (status !== 'changed') return { ...base, result: 'skipped' };
    return { ...base, result, detail: `Recorded: ${JSON.stringify(missing)}\nRehearsed: ${JSON.stringify(extra)}` };
  });
  return junit([
    { group: 'rehearsal', name: 'verdict', result, message: `${rehearsal.verdict}: ${verdictText(rehearsal)}` },
    ...tasks,
  ]);
}

export function findingsJunit(findings: readonly Finding[]): string {
  const cases = findings.map(
    ({ runId, callId, code, message }): Case => ({
      group: code,
      name: callId ? `${runId}, ${callId}` : runId,
      result: 'failure',
      message,
    }),
  );
  return junit(cases.length > 0 ? cases : [{ group: 'check', name: 'every run' }]);
}

/** The template for pages escapes all that XML needs, but for two characters that XML cannot hold at all. */
function junit(cases: readonly Case[]): string {
  const total = (wanted: Case['result']): number => cases.filter(({ result }) => result === wanted).length;
  const rows = cases.map(({ group, name, result, message, detail }) => {
    const inside = result
      ? html`<${result} message="${message}">${detail}</${result}>`
      : detail && html`<system-out>${detail}</system-out>`;
    return html`    <testcase classname="${group}" name="${name}">${inside}</testcase>\n`;
  });
  const counts = html`tests="${cases.length}" failures="${total('failure')}" skipped="${total('skipped')}"`;
  return html`<?xml version="1.0" encoding="UTF-8"?>
<testsuites ${counts}>
  <testsuite name="stopwise rehearse" ${counts}>
${rows}  </testsuite>
</testsuites>
`.markup.replace(/[\ufffe\uffff]/g, '\ufffd');
}
