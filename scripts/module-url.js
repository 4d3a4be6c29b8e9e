// What `import.meta.url` becomes in the CommonJS build. Only a bundle that uses it gets it.
export const moduleUrl = /* @__PURE__ */ (() => require('node:url').pathToFileURL(__filename).href)();
