export { fileStore } from './stores/file.js';
export { type SkillProblem, type SkillsOptions, skills } from './skills/tools.js';
