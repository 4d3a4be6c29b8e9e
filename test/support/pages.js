// A task that fills the context, by reading pages of any size.
import { call, thinking } from 'stopwise/testing';
import { spy } from './agents.js';

export const TASK = 'Audit every page, and never touch /etc.';
export const page = (size) => spy('page', { effect: 'read', run: ({ n }) => `<page ${n}>`.padEnd(size, ' lorem') });
export const pages = (count, from = 0) =>
  Array.from({ length: count }, (_, i) => [thinking(`Page ${from + i}.`), call('page', { n: from + i })]);
export const summaries = (mock) => mock.requests.filter(({ kind }) => kind === 'summary');
