export { Funding, type Settlements } from './request/funding.js';
