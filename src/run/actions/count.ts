export { count } from '../request/exchange.js';
