import { hash } from './hash.js';
import { isTagged, type Step } from './script.js';
import { signatureOf, unseal } from './signatures.js';
import { sourcesIn } from './sources.js';
import { asArray, asString, type Block, blocksOf, isObject, isThinking } from './wire.js';

/** What the script has vouched for. The API takes back what it sent, even where it would not take it from a caller. */
export class Served {
  readonly #facts = new Set<string>();

  /** Learns from a whole script at once, since a resumed run may echo a step that this mock never got to play. */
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
      // The mock's own signatures vouch for themselves.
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
