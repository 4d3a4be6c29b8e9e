export { takeTurn } from '../request/turn.js';
