import { supportAgent } from './shop.js';

export default supportAgent('You answer the customers of a shop. If an order arrived broken, refund it.');
