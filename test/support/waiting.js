// Ways to wait. This imports no test runner, since the benchmarks load fixtures that use it.
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const never = () => new Promise(() => {});

/** A promise with its `open` function. */
export function gate() {
  let open;
  return Object.assign(
    new Promise((resolve) => {
      open = resolve;
    }),
    { open: (value) => open(value) },
  );
}
