export { type Agent, createAgent, type Run } from './agent.js';
export type { Item, ItemResult, Progress, RunAllOptions } from './bulk/run-all.js';
export { runAll } from './bulk/run-all.js';
export type { Platform } from './claude/client.js';
export { type ErrorCode, StopwiseError, UnknownOutcome } from './errors.js';
export type { RunEvent, StoredEvent } from './events.js';
export { handoff } from './handoff.js';
export type { HistoryProblem } from './history/problems.js';
export { checkHistory, repairHistory } from './history/repair.js';
export { followRun } from './journal/follow.js';
export { type ListedRun, type ListOptions, listRuns } from './journal/list.js';
export { stopRun } from './journal/stop.js';
export type { Notice } from './notices.js';
export { deleteRuns } from './operations/delete-runs.js';
export { type Tended, type TendOptions, tend } from './operations/tend.js';
export type { AgentOptions, Hooks, Limits, ResumeOptions, RunOptions, SharedBudget } from './options.js';
export {
  type Decision,
  type Deferred,
  type FinalCall,
  type Outcome,
  type Pending,
  type Usage,
  unwrap,
} from './outcome.js';
export { sharedBudget } from './run/request/shared-budget.js';
export { encrypted } from './stores/encrypted/store.js';
export { memoryStore } from './stores/memory.js';
export type { RunWriter, Store } from './stores/store.js';
export { later } from './tools/later.js';
export { content } from './tools/results.js';
export { type FinalTool, type Tool, type ToolContext, tool } from './tools/tool.js';
export { readRun } from './view/read.js';
export type { StoredRun } from './view/stored-run.js';
