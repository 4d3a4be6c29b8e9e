/**
 * Names the code that is running. scripts/build.js replaces it with a digest of the source. Code that has not been
 * built may have been edited since it last ran, so each process of it counts as another build.
 */
export const BUILD_ID: string = crypto.randomUUID();
