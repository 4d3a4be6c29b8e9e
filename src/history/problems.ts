/** Each rule of the API that a history can break, and what `repairHistory` does about it. */
const REMEDIES = {
  bad_message: 'Send each message as a role (user, assistant or system) and its content.',
  bad_block: 'Send each block as an object with a type, in a message whose role may hold it.',
  extra_field: 'Remove the field.',
  empty_content: 'Remove the empty block or message.',
  lone_surrogate: 'Cut text between characters; the broken half becomes U+FFFD.',
  bad_call_id: 'Give the call and its result an id of letters, digits, _ and - alone.',
  duplicate_call_id: 'Give the later call and its result an id of their own.',
  bad_call_name: 'Shorten the name.',
  bad_call_input: 'Make the input an object.',
  missing_result: 'Answer the call in the next message, saying that its outcome is unknown.',
  misplaced_result: 'Move the result to the start of the message that follows its call.',
  orphan_result: 'Turn the result into plain text, or restore its call.',
  duplicate_result: 'Keep the first result, and turn the other into plain text.',
  text_after_call: 'Move the text ahead of the calls.',
  bad_error_result: 'Give an error result text, and nothing else.',
  open_server_call: 'Remove the server call, or send nothing but tool results until its result arrives.',
  bad_thinking: 'Remove the thinking block.',
  misplaced_system: 'Put it in the system parameter, or make it a user message.',
  bad_media: 'Correct the media type, or replace the block with a note.',
  too_much_media: 'Replace the oldest images and documents with a note.',
  bad_cache_marker: 'Remove the marker.',
} as const;

export type Rule = keyof typeof REMEDIES;

/** One reason for the API to reject a history. */
export interface HistoryProblem {
  /** Stable across releases. Later releases may add rules. */
  rule: Rule;
  /** Where it is in the history as given, in the API's own form: `messages.2.content.0`. */
  path: string;
  messageIndex: number;
  blockIndex?: number;
  message: string;
  remedy: string;
}

/** Reports a problem at a place that the caller has already fixed. */
export type Report = (rule: Rule, message: string) => void;

export function problem(rule: Rule, message: string, messageIndex: number, blockIndex?: number): HistoryProblem {
  const place =
    blockIndex === undefined
      ? { path: `messages.${messageIndex}`, messageIndex }
      : { path: `messages.${messageIndex}.content.${blockIndex}`, messageIndex, blockIndex };
  return { rule, ...place, message, remedy: REMEDIES[rule] };
}
