import { describe } from 'vitest';
import { fleetCases } from './cases.js';
import { PAIRS } from './support.js';

describe.each(PAIRS)('on %s', (_, pair) => fleetCases(pair));
