export { refreshWhileRunning } from '../request/refresh.js';
