export { type MockClaude, type MockOptions, mockClaude } from './mock.js';
export { recording } from './recording.js';
export {
  broken,
  call,
  cutCall,
  httpError,
  type MockRequest,
  rawCall,
  reply,
  type Step,
  text,
  thinking,
} from './script.js';
export { storeSuite } from './store-suite.js';
