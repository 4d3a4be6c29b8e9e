// What the loop says when it tells the model again of something that the history has lost.

export const WRITES_STAND = '[These calls were made earlier in this conversation, and their effects stand.]';
export const RESULT_WITHHELD = '[The result is left out, because every request that held it was turned away.]';
export const STOPPED =
  '[Your last answer was stopped at that point, and the user saw no more of it. Their next message follows.]';
