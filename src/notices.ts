/** Later releases may add codes. */
export type NoticeCode =
  | 'history_repaired'
  | 'thinking_dropped'
  | 'media_dropped'
  | 'result_cut'
  | 'call_cut'
  | 'nudged'
  | 'repeating'
  | 'setup_changed'
  | 'unknown_model'
  | 'unsupported'
  | 'failover'
  | 'cache_miss'
  | 'count_failed'
  | 'summary_failed'
  | 'recover_failed'
  | 'listener_failed'
  | 'result_withheld'
  | 'pin_dropped'
  | 'store_failed'
  | 'input_differs'
  | 'hook_failed'
  | 'agent_gone'
  | 'batch_unreachable'
  | 'budget_wait'
  | 'rate_limited'
  | 'answer_withheld'
  | 'decision_ignored';

/** Something was repaired, capped or degraded. */
export interface Notice {
  code: NoticeCode;
  message: string;
}
