export { type ChatOptions, chatResponse } from './chat.js';
export { type UIOptions, uiResponse } from './response.js';
