import type { RunEvent, StoredEvent } from '../events.js';

type S = { runId: string; parentCallId?: string };
type More = S &
  (
    | { type: 'deferred'; callId: string; name: string; input: unknown; data?: unknown }
    | { type: 'late_result'; callId: string; name: string; content: string; isError: boolean; data?: unknown }
    | { type: 'rewind'; inputId: string }
    | { type: 'input_rejected'; reason: string; inputId?: string }
    | { type: 'answer_replaced'; text: string }
    | { type: 'answer_rejected' }
  );
export type Stored = (StoredEvent | More) & {
  screened?: boolean;
  text?: string;
  thinking?: string;
  data?: unknown;
  reason?: string;
};
export type Any = Stored | (RunEvent & { screened?: boolean; data?: unknown });
