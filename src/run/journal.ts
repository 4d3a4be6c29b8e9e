export { storeFailure } from '../journal/store-calls.js';
