// This imports nothing beforehand, so that every module that stopwise needs is counted.
export async function importTimes() {
  const start = performance.now();
  await import('@anthropic-ai/sdk');
  const between = performance.now();
  await import('stopwise');
  return { sdkMs: between - start, addedMs: performance.now() - between };
}
