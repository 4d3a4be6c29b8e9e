// Finds the moment to stop a run that nobody watches any more. To abort in the middle of a write would leave its
// outcome unknown, and the chat waiting for someone to check it, only because a tab was closed.
import type { RunEvent } from '../events.js';

export class Activity {
  /** The run, or sub-agent, that each unanswered call belongs to. */
  readonly #calls = new Map<string, string>();
  /** The runs whose model is replying. Only reads can have begun there. */
  readonly #replying = new Set<string>();

  note(event: RunEvent): void {
    const { type, runId, parentCallId } = event;
    // A sub-agent is resumed where it stopped, so only its own calls count.
    if (parentCallId) this.#calls.delete(parentCallId);
    if (type === 'tool_call') this.#calls.set(event.callId, runId);
    if (type === 'tool_result') this.#calls.delete(event.callId);
    if (type === 'turn_end' && event.kept) this.#replying.delete(runId);
    if (type !== 'turn_start') return;
    this.#replying.add(runId);
    for (const [callId, owner] of this.#calls) if (owner === runId) this.#calls.delete(callId);
  }

  get callsUnderWay(): boolean {
    return [...this.#calls.values()].some((runId) => !this.#replying.has(runId));
  }
}
