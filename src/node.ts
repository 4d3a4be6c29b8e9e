export { type SkillProblem, type SkillsOptions, skills } from './skills/tools.js';
export { fileStore } from './stores/file/store.js';
