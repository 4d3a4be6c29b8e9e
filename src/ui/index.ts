export { chatResponse } from './chat.js';
export { uiMessages } from './messages.js';
export type { ChatOptions, MessagesOptions, UIOptions } from './options.js';
export { uiResponse } from './response.js';
