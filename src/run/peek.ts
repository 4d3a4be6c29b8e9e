export { checkStore } from '../journal/store-calls.js';
