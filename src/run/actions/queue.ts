export { backOff } from '../request/queue.js';
export const inQueue = <T>(_: unknown, send: (permit: never) => T): T => send(undefined as never);
