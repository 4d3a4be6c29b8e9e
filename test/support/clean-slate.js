// Test files share a process, which saves importing the SDK for each. This undoes what one could leave for the next.
import { context, propagation, trace } from '@opentelemetry/api';
import { afterAll, vi } from 'vitest';

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
  for (const api of [trace, context, propagation]) api.disable();
});
