import { supportAgent } from './shop.js';

// It was meant as a change of tone. "The item" also changes what is refunded.
export default supportAgent('You answer the customers of a shop, warmly. If the item arrived broken, refund the item.');
