// What a tool passes to `progress` goes through the guards, in order, before anyone is shown it.

import { asJson } from '../../loop/decide/results.js';
import type { Call } from '../../loop/state.js';
import { redactAll } from '../../util/secrets.js';
import { gateFor, screensResults, screenValue } from '../guards.js';
import type { Session } from '../session.js';

export interface Progress {
  send(data: unknown): void;
  /** Nothing more is taken. There is a promise if some is still with the guards. */
  end(): Promise<void> | undefined;
}

export function progressOf(session: Session, call: Call): Progress {
  const { log, shared } = session;
  let isOver = false;
  let screening: Promise<void> | undefined;
  const emit = (data: unknown): void =>
    log.emit({ type: 'tool_progress', callId: call.id, name: call.use.name, data: redactAll(data, shared.secrets) });
  return {
    send(given) {
      if (isOver || !log.watched) return;
      const gate = gateFor(session, call);
      // A copy, since the tool may go on to change what it passed.
      const data = asJson(given);
      if (!screensResults(gate)) return emit(data);
      screening = Promise.resolve(screening)
        .then(() => screenValue(gate, call, data, 'progress'))
        .then(
          ([screened, notices]) => void (notices.length === 0 && emit(screened)),
          () => undefined,
        );
    },
    end() {
      isOver = true;
      return screening;
    },
  };
}
