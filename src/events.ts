import type { ErrorCode } from './errors.js';
import type { NoticeCode } from './notices.js';
import type { Decision, Deferred, LimitName, Outcome, Pending, Status, Usage } from './outcome.js';
import type { Effect } from './tools/tool.js';
import type { Block, ResultContent, StopReason } from './util/api.js';
import type { Json } from './util/json.js';

interface Source {
  /** The run's id. A sub-agent's is its parent's, a slash, and the id of the call that started it. */
  runId: string;
  /** On a sub-agent's events alone: the call that started it. */
  parentCallId?: string;
}

export type { NoticeCode };

/** Why a turn had to write what the cache should have held. Later releases may add causes. */
export interface CacheMiss {
  cause: 'system_changed' | 'tools_changed' | 'model_changed' | 'messages_changed' | 'params_changed' | 'unknown';
  tokens: number;
  /** What the miss cost, over a read of those tokens. Absent when the price is unknown. */
  usd?: number;
}

/** What one request cost. Over all of a task's events, its sub-agents' included, these add up to its `usage`. */
interface Charge {
  usage: Omit<Usage, 'turns'>;
  /** `usage.usd` in its parts. `input` is all that was not read from the cache, server tool fees included. */
  cost?: { input: number; cached: number; output: number };
}

interface Result {
  callId: string;
  name: string;
  content: ResultContent;
  isError: boolean;
  /** What the tool gave the application with `content(blocks, { data })`. The model never sees it. */
  data?: Json;
  /** This only tells the model that there is no result yet. A `late_result` may follow. */
  later?: true;
}

/** What is both emitted live and read back from a journal. */
type Shared =
  /** A request is on its way. A retry repeats `turn`. Sizes are in tokens; `contextTokens` is an estimate. */
  | {
      type: 'turn_start';
      turn: number;
      model: string;
      contextTokens: number;
      window: number;
      threshold: number;
      /** `hooks.beforeFinish` will judge the reply, if it is a final answer. */
      screened?: true;
    }
  /** The model asked for a call. It comes again when a resumed run takes that call up. */
  | { type: 'tool_call'; callId: string; name: string; input: unknown }
  | (Result & { type: 'tool_result' })
  /** A call has begun to wait for a person. It comes once for each wait, when that is durable, and not on a resume. */
  | (Pending & { type: 'waiting' })
  /** A tool returned `later()`. */
  | (Deferred & { type: 'deferred' })
  /** A deferred or kept call got its result after the model had been told that it had none yet. */
  | (Result & { type: 'late_result' })
  /** `by` is who decided, `input` an approver's edit, and `reason` a denial's. */
  | { type: 'decision'; callId: string; decision: Decision['type']; by?: string; input?: unknown; reason?: string }
  /** Another agent, which uses `model`, takes over once this round is answered. */
  | { type: 'handoff'; callId: string; name: string; model: string }
  /** A call to a final tool has completed the task. */
  | { type: 'final'; callId: string; name: string }
  /** What `hooks.remind` gave for the next turn. */
  | { type: 'reminder'; text: string }
  /** The input that follows replaces this one, which leaves the model's history with all that came after it. */
  | { type: 'rewind'; inputId: string }
  /** `hooks.beforeInput` rejected an input, a steer, or the task that the call `callId` gave a sub-agent. */
  | { type: 'input_rejected'; reason: string; inputId?: string; callId?: string }
  /** The last turn's answer failed the output schema or `hooks.beforeFinish`, and the model is asked again. */
  | { type: 'answer_rejected' }
  /** `hooks.beforeFinish` put `text` in the place of the last turn's answer. */
  | { type: 'answer_replaced'; text: string }
  /** A reply is complete, and its calls are still to be answered. */
  | (Charge & {
      type: 'turn_end';
      turn: number;
      content: Block[];
      stopReason: StopReason;
      /** The measured size of the context, this reply included. */
      contextTokens: number;
      /** False when the reply stays out of the history, as a refusal does. */
      kept: boolean;
      /** The id of a call whose input was cut short. */
      cutCallId?: string;
    })
  /** The turn is asked for again: discard its deltas and its calls. */
  | { type: 'retry'; attempt: number; waitMs: number; reason: string }
  /** Older rounds were replaced by `summary`. Sizes are in tokens. */
  | { type: 'distilled'; before: number; after: number; summary: string; by: 'model' | 'summarize' | 'digest' }
  /** A request failed, or was abandoned. `status` is absent unless the failure was an HTTP error. */
  | (Charge & {
      type: 'failure';
      code: ErrorCode | 'abandoned';
      message: string;
      status?: number;
      /** The text and thinking that had streamed by then. The model is never shown them. */
      partial?: Block[];
    })
  /** A request for a summary, which began at `since`, is over. */
  | (Charge & { type: 'summary'; since: number })
  /**
   * A refresh of the cache, which began at `since`, is over. `error` says why it failed. Under `keepWarmMs` a task's
   * first live event may be one that stands for all that was spent since the last outcome.
   */
  | (Charge & { type: 'refresh'; since: number; error?: string })
  /** Something was repaired, capped or degraded. `miss` comes with the code `cache_miss`. */
  | { type: 'notice'; code: NoticeCode; message: string; miss?: CacheMiss };

/** What a run emits as it goes. Later releases may add types. */
export type RunEvent<Output = unknown> = Source &
  (
    | Shared
    | { type: 'text'; text: string }
    /** From version 4.7 on, a model gives none unless `params.thinking` is set, as in `{ type: 'adaptive' }`. */
    | { type: 'thinking'; text: string }
    /** With `output`: the answer so far, as a value. It is not validated, and any part of it may be missing. */
    | { type: 'partial_output'; value: unknown }
    /** The model called a tool that the API runs itself, such as web search. */
    | { type: 'server_tool_call'; callId: string; name: string; input: unknown }
    /** `content` is that of the API's result block, which holds the error if the tool failed. */
    | { type: 'server_tool_result'; callId: string; name: string; content: unknown }
    /** The next piece of a call's input, as raw JSON. */
    | { type: 'tool_input'; callId: string; name: string; json: string }
    /** What a tool passed to `progress`. */
    | { type: 'tool_progress'; callId: string; name: string; data: unknown }
    /** Once, last, and for the run itself alone: a sub-agent ends in its call's `tool_result`. */
    | { type: 'end'; status: Status; passed?: true; outcome: Outcome<Output> }
  );

/** What `readRun` gives, in order. Deltas and progress are not stored. Later releases may add types. */
export type StoredEvent = Source & { /** In milliseconds since 1970. */ at: number } & (
    | Shared
    /** User content: a task, steering, or the loop's own words such as a nudge. */
    | {
        type: 'input';
        from: 'task' | 'steer' | 'loop';
        content: Block[];
        /** As given to `run` with this task. For steering, the id given to `steer`. */
        inputId?: string;
        metadata?: Json;
        data?: Json;
        /** `hooks.beforeInput` changed the content. */
        screened?: true;
      }
    | { type: 'resume' }
    /** `stopRun` asked for the task to stop. */
    | { type: 'stop' }
    /** A tool began to run. A read can begin before the `turn_end` that comes ahead of it here. */
    | { type: 'tool_start'; callId: string; name: string; effect: Effect | 'agent' }
    /** A chat's `canApprove` kept a call from the page, so it waits for the application. */
    | { type: 'referred'; callId: string; reason: 'approval' | 'deferred' }
    /** A chat's page was given a call to decide or to answer. */
    | { type: 'offered'; callId: string; reason: 'approval' | 'deferred' }
    /** `passed` says that `hooks.beforeFinish` has judged the answer, and that it may be shown. */
    | { type: 'end'; status: Status; passed?: true; limit?: LimitName; error?: { code: ErrorCode; message: string } }
  );
