// What a rehearsed call is told: the recorded result, then a fake, and then whatever is safe.
import { content } from '../tools/results.js';
import { same } from '../util/json.js';
import type { Call, Result } from '../view/turns.js';
import { isSameWrite } from './grade.js';
import type { RehearseOptions, Write } from './options.js';
import { type RecordedTask, type Recording, ranItsCourse } from './recording.js';
import type { StandIn } from './stand-ins.js';

const ACKNOWLEDGED = 'Done.';
const UNANSWERED = 'This information is not available at the moment.';

type Options = Pick<RehearseOptions, 'fakes' | 'liveReads' | 'compare' | 'ignore'>;

/** The answers for one attempt at one task. */
export class Answers {
  readonly #recording: Recording;
  readonly #task: RecordedTask;
  readonly #options: Options;
  readonly #used = new Set<Call>();

  constructor(recording: Recording, task: RecordedTask, options: Options) {
    this.#recording = recording;
    this.#task = task;
    this.#options = options;
  }

  readonly standIn: StandIn = ({ use, value, context, isFinal, live }) => {
    const found = this.#leftOver(use.id) ?? this.take(use, live !== undefined);
    const result = found && this.#resultOf(found);
    if (result) {
      const { data, pin, kind } = result;
      return content(this.#recording.uncut.get(found.id) ?? result.content, { data, pin, isError: kind !== 'ok' });
    }
    const fake = this.#fakeFor(use.name);
    if (fake !== undefined) return typeof fake === 'function' ? fake(value, context) : fake;
    if (live && this.#options.liveReads) return live();
    return live && !isFinal ? content(UNANSWERED, { isError: true }) : ACKNOWLEDGED;
  };

  /** Whether a read gets an error only because this is a rehearsal. */
  lacks(read: Write): boolean {
    return !this.#options.liveReads && this.#fakeFor(read.name) === undefined && this.#matches(read, true).length === 0;
  }

  /** The recorded call that answers this one. A call that was made several times gets its results in their order. */
  take(call: Write, isRead: boolean): Call | undefined {
    const matches = this.#matches(call, isRead);
    const found = matches.find((each) => !this.#used.has(each)) ?? matches.at(-1);
    if (found) this.#used.add(found);
    return found;
  }

  #matches({ name, input }: Write, isRead: boolean): Call[] {
    const { compare, ignore } = this.#options;
    const answered = ({ calls }: RecordedTask): Call[] =>
      calls.filter((call) => call.name === name && this.#resultOf(call));
    const own = answered(this.#task);
    const exact = own.filter((call) => same(call.input, input));
    const alike = exact.length > 0 ? exact : own.filter((call) => isSameWrite(call, { name, input }, compare));
    if (alike.length > 0 || !(isRead || ignore?.includes(name))) return alike;
    // A later task may have seen what this one's writes changed, so only earlier ones are asked.
    const earlier = this.#recording.tasks.slice(0, this.#task.number - 1).flatMap(answered);
    return earlier.filter((call) => same(call.input, input)).slice(-1);
  }

  /** A call of an earlier task that was still open when this one began. */
  #leftOver(id: string): Call | undefined {
    const call = this.#recording.story.calls.get(id);
    return call && call.turn.task < this.#task.number ? call : undefined;
  }

  /** Nothing, if the call was only told something by the loop, such as that a new message had declined it. */
  #resultOf({ late, result, decisions, turn }: Call): Result | undefined {
    const found = late ?? result;
    if (!found || found.invalid || found.shared || found.kind === 'later' || found.kind === 'unknown') return undefined;
    const isDenied = decisions.at(-1)?.decision === 'deny';
    const task = this.#recording.tasks[turn.task - 1];
    return found.kind !== 'skipped' || isDenied || (task && ranItsCourse(task)) ? found : undefined;
  }

  #fakeFor(name: string): unknown {
    const { fakes = {} } = this.#options;
    return Object.hasOwn(fakes, name) ? fakes[name] : undefined;
  }
}
