// `useChat`, with what a support chat adds: Stop, withdrawals, news from staff, and sends that fail.
import { useChat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from 'ai';
import { useEffect, useRef, useState } from 'react';
import { outcomeOf } from './reply.jsx';
import { plainFetch, request } from './shared.jsx';

const STAFF_POLL_MS = 1000;

/** The latest request, until the server has taken it up. A Stop that overtook it would find nothing to stop. */
let onItsWay;

const transportFor = ({ onNothingToJoin }) =>
  new DefaultChatTransport({
    async fetch(url, init) {
      onItsWay = plainFetch(url, init);
      const response = await onItsWay;
      if (response.status === 204) onNothingToJoin();
      return response;
    },
    // The server has the conversation. Of the earlier messages it needs only the ids, to tell if this page is out of date.
    prepareSendMessagesRequest({ id, messages, trigger, messageId, body }) {
      const isNeeded = (message) => message === messages.at(-1) || message.id === messageId;
      const listed = messages.map((message) => (isNeeded(message) ? message : { id: message.id, role: message.role }));
      return { api: `/api/chats/${id}`, body: { ...body, trigger, messageId, messages: listed } };
    },
    prepareReconnectToStreamRequest: ({ id }) => ({ api: `/api/chats/${id}/stream` }),
  });

export function useSupportChat({ id, stored, onSpend }) {
  const path = `/chats/${id}`;
  const [notice, setNotice] = useState();
  const [isActing, setActing] = useState(false);
  const [hitLimit, setHitLimit] = useState(false);
  // `useChat` says 'ready' while it asks for an answer to join, though one may be under way.
  const [isJoining, setJoining] = useState(true);
  const [transport] = useState(() => transportFor({ onNothingToJoin: () => setJoining(false) }));
  /** How the latest request ended, and the promise of the one that is under way. */
  const latest = useRef({});
  const chat = useChat({
    id,
    messages: stored,
    transport,
    resume: true,
    sendAutomaticallyWhen: (chat) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat),
    onError(error) {
      latest.current.error = error;
      setJoining(false);
    },
    onFinish({ message }) {
      latest.current.reply = message;
      setJoining(false);
      onSpend();
    },
  });
  const { messages, status, setMessages, clearError } = chat;
  const isAnswering = status === 'submitted' || status === 'streaming';
  const isWorking = isAnswering || isActing;
  const busy = isWorking || isJoining;
  const waitsForStaff = !busy && messages.some((message) => outcomeOf(message)?.referred);

  // Nothing is pushed to a page when staff decide, so it asks.
  useEffect(() => {
    if (!waitsForStaff) return;
    let current = true;
    const timer = setInterval(async () => {
      const now = await request(path).catch(() => undefined);
      if (current && now) setMessages(now);
    }, STAFF_POLL_MS);
    return () => {
      current = false;
      clearInterval(timer);
      onSpend();
    };
  }, [waitsForStaff, path, setMessages, onSpend]);

  async function reload() {
    const now = await request(path);
    setMessages(now);
    return now;
  }

  /** Sends, edits or regenerates. If the chat did not take that, the page goes back, and this resolves to false. */
  async function change(make) {
    const attempt = {};
    latest.current = attempt;
    setNotice(undefined);
    // An edit cuts the list before it is sent, so the server is told what was on it.
    attempt.done = make({ body: { seen: messages.map(({ id }) => id) } });
    await attempt.done;
    const { error, reply } = attempt;
    if (reply && outcomeOf(reply)?.limit === 'usd') {
      setHitLimit(true);
      await reload().catch(() => undefined);
    }
    // Once a reply has begun, the chat has the message.
    if (!error || reply?.id.startsWith('reply-')) return true;
    clearError();
    setMessages(messages);
    if (error.status === 409) await reload().catch(() => undefined);
    setNotice(
      error.status === 409
        ? 'This chat has changed elsewhere. Here it is now; send that again if you wish.'
        : error.message,
    );
    return false;
  }

  /** Asks the server for something, and shows the chat as that leaves it. `lateness` says if it came too late. */
  async function act(route, body, lateness) {
    setActing(true);
    setNotice(undefined);
    try {
      await Promise.allSettled([onItsWay]);
      const answer = await request(route, body);
      await latest.current.done;
      setNotice(
        lateness(
          answer,
          (await reload()).flatMap(({ parts }) => parts),
        ),
      );
    } catch (error) {
      setNotice(error.message);
    } finally {
      setActing(false);
      onSpend();
    }
  }

  const isPaid = (part) => part.type === 'tool-refund' && part.state === 'output-available';
  const paidIds = messages.flatMap(({ parts }) => parts.filter(isPaid).map(({ toolCallId }) => toolCallId));
  const paidMeanwhile = (parts) => parts.filter((part) => isPaid(part) && !paidIds.includes(part.toolCallId));

  return {
    ...chat,
    busy,
    isAnswering,
    isWorking,
    waitsForStaff,
    hitLimit,
    notice,
    send: (draft) => change((options) => chat.sendMessage(draft, options)),
    answerAgain: () => change((options) => chat.regenerate(options)),
    // The response ends by itself once the run has stopped, so a write that is under way still shows its result.
    stop: () =>
      act(`${path}/stop`, {}, ({ inTime }, parts) => {
        if (paidMeanwhile(parts).length > 0) return 'Stop came too late: the refund had been paid.';
        return inTime ? undefined : 'Stop came too late: the answer had finished.';
      }),
    withdraw: (callId) =>
      act(path, { trigger: 'withdraw', callId }, (_, parts) =>
        paidMeanwhile(parts).some((part) => part.toolCallId === callId)
          ? 'That came too late: staff had paid the refund.'
          : undefined,
      ),
  };
}
