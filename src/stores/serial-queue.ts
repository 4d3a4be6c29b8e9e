/** Returns a function that runs each task once the one before it has settled, so a close cannot overtake an append. */
export function serialQueue(): (task: () => Promise<void>) => Promise<void> {
  let last = Promise.resolve();
  return (task) => {
    last = last.then(task, task);
    return last;
  };
}
