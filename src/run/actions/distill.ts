export { distill } from '../request/summary.js';
