import * as ai6 from 'ai';
import * as ai7 from 'ai7';
import { memoryStore, readRun } from 'stopwise';
import { chatResponse, uiMessages } from 'stopwise/ui';
import { expect, onTestFinished, vi } from 'vitest';
import { setup } from '../support/agents.js';
import { inFull } from '../support/sample.js';

/** What `useChat` is made of, with plain state in place of React's. */
const chatOn = (ai) =>
  class extends ai.AbstractChat {
    constructor({ messages = [], api, fetch, ...init }) {
      const state = {
        status: 'ready',
        error: undefined,
        messages,
        pushMessage: (message) => Object.assign(state, { messages: [...state.messages, structuredClone(message)] }),
        popMessage: () => Object.assign(state, { messages: state.messages.slice(0, -1) }),
        replaceMessage: (index, message) =>
          Object.assign(state, { messages: state.messages.with(index, structuredClone(message)) }),
        snapshot: (value) => structuredClone(value),
      };
      const transport = new ai.DefaultChatTransport({ api, fetch });
      super({
        id: 'chat',
        state,
        transport,
        sendAutomaticallyWhen: (chat) =>
          ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
          ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
        ...init,
      });
    }

    /** The last message in brief, with `|` for the start of a step. */
    get shown() {
      return this.lastMessage.parts.map((part) => {
        if (part.type === 'step-start') return '|';
        if (part.type === 'text') return part.text;
        return part.toolCallId ? `${part.type.slice(5)}: ${part.state}` : part.type;
      });
    }

    part(type) {
      return this.messages.flatMap(({ parts }) => parts).findLast((part) => part.type === type);
    }

    /** Clicks a button on the call to `name`, and waits for whatever the client then sends. */
    async decide(name, approved, reason) {
      await this.addToolApprovalResponse({ id: this.part(`tool-${name}`).approval.id, approved, reason });
      await this.idle();
    }

    /** Gives the call to `name` a result, as a tool that runs in the browser does. */
    async answer(name, result) {
      await this.addToolOutput({ tool: name, toolCallId: this.part(`tool-${name}`).toolCallId, ...result });
      await this.idle();
    }

    async idle() {
      await new Promise((resolve) => setTimeout(resolve));
      await until(() => expect(['ready', 'error']).toContain(this.status));
    }
  };

const CLIENTS = { 6: ai6, 7: ai7 };
export const VERSIONS = inFull ? [6, 7] : [7];
export const Chat = chatOn(ai6);

/** As it is after a trip through JSON, with no field that is `undefined`. */
export const plain = (value) => JSON.parse(JSON.stringify(value));

/** The parts of a message, less the steps that were discarded. */
export function standing({ parts }) {
  const steps = [[]];
  for (const part of parts) {
    if (part.type === 'step-start') steps.push([]);
    steps.at(-1).push(part);
  }
  return steps.filter((step) => !step.some(({ type }) => type === 'data-retry')).flat();
}

export const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 5 });

/** An agent behind `chatResponse`, and a chat that talks to it. Every message must stay one that the AI SDK accepts. */
export function chatWith(script, { version = 6, ui = {}, init = {}, store = memoryStore(), ...options } = {}) {
  const ai = CLIENTS[version];
  const test = setup(script, { store, ...options });
  const [bodies, errors, network] = [[], [], { loseNext: false }];
  const usual = { store, id: 'chat', canApprove: () => true, onError: (error) => void errors.push(error) };
  const post = (body, more) => chatResponse(test.agent, body, { ...usual, ...ui, ...more });
  async function fetch(url, { body }) {
    bodies.push(body ? JSON.parse(body) : { id: url.split('/').at(-2), trigger: 'resume-stream' });
    const response = await post(bodies.at(-1));
    if (!network.loseNext) return response;
    network.loseNext = false;
    await response.text();
    throw new TypeError('Failed to fetch');
  }
  const open = (more = {}) => {
    const chat = new (chatOn(ai))({ fetch, ...init, ...more });
    onTestFinished(async () => {
      const messages = chat.messages.filter(({ parts }) => parts.length > 0);
      if (messages.length > 0) await ai.validateUIMessages({ messages });
    });
    return chat;
  };
  const status = async () => (await readRun(store, 'chat')).status;
  async function stored(view = {}) {
    const messages = await uiMessages(store, 'chat', view);
    if (messages.length > 0) await ai.validateUIMessages({ messages });
    return messages;
  }
  /** A page that has just loaded. */
  const reload = async (view, more) => open({ messages: await stored(view), ...more });
  return { ...test, stored, reload, chat: open(), open, post, bodies, errors, network, store, status };
}

export async function chunksOf(response) {
  const lines = (await response.text()).split('\n').filter((line) => line.startsWith('data: {'));
  return lines.map((line) => JSON.parse(line.slice('data: '.length)));
}
