import { hash } from './hash.js';
import { isTagged, type Step } from './script.js';
import { signatureOf, unseal } from './signatures.js';
import { sourcesIn } from './sources.js';
import { asArray, asString, type Block, blocksOf, isObject, isThinking } from './wire.js';

/**
 * What the script has sent, or will send. The API accepts its own blocks back even when it would reject the same from
 * anyone else, such as one with a new field, so the rules ask here before they reject one.
 */
export class Served {
  readonly #facts = new Set<string>();

  /** A resumed run may send back a step that another mock played, so every step is noted before it is played. */
  addStep(step: Step, stop?: unknown): void {
    if (!isTagged(step)) this.add(scriptedBlocks(step), stop);
    else if (step.step === 'reply') this.addStep(step.content, step.stop);
    else if (step.step === 'broken') this.addStep(step.inner);
    else if (step.step === 'recorded') this.addStep(step.earlier);
  }

  add(content: Block[], stop?: unknown): void {
    this.addSources(content);
    for (const block of content) {
      for (const citation of asArray(block.citations)) this.#facts.add(`citation ${hash(citation)}`);
      for (const field of Object.keys(block)) this.#facts.add(`field ${block.type}.${field}`);
      if (block.type === 'server_tool_use') this.#facts.add(`call ${block.id}`);
      // A signature that the mock made can be checked from its own text, so only scripted ones are noted.
      if (isThinking(block) && signatureOf(block) && !unseal(signatureOf(block))) {
        this.#facts.add(`signature ${signatureOf(block)}`).add(`thinking ${hash(signatureOf(block), block.thinking)}`);
      }
    }
    if (stop === 'pause_turn' || stop === 'compaction') this.#facts.add(`paused ${closingText(content)}`);
  }

  addSources(content: Block[]): void {
    for (const source of sourcesIn(content)) this.#facts.add(`source ${source}`);
  }

  /** Whether the script made up this citation, with no source behind it at any time. */
  hasInvented(citation: unknown, source: string): boolean {
    return this.#facts.has(`citation ${hash(citation)}`) && !this.#facts.has(`source ${source}`);
  }

  hasCall({ id }: Block): boolean {
    return this.#facts.has(`call ${id}`);
  }

  hasField(type: string, field: string): boolean {
    return this.#facts.has(`field ${type}.${field}`);
  }

  hasSignature(block: Block): boolean {
    return this.#facts.has(`signature ${signatureOf(block)}`);
  }

  hasThinking(block: Block): boolean {
    return this.#facts.has(`thinking ${hash(signatureOf(block), block.thinking)}`);
  }

  hasPaused(content: Block[]): boolean {
    return this.#facts.has(`paused ${closingText(content)}`);
  }
}

const closingText = (content: Block[]): number => hash(asString(content.findLast(({ text }) => text)?.text).trim());

/** A function's blocks are not known until it is called. */
const scriptedBlocks = (step: Step): Block[] =>
  [step].flat().flatMap((item) => (typeof item === 'string' ? blocksOf(item) : isObject(item) ? [item as Block] : []));
