// Stands in for the model, and for the Message Batches API, whose batches here take half a second.
import { call, mockClaude } from 'stopwise/testing';

function bookkeeper({ body }) {
  const [, number, vendor, dollars] = /Invoice (\S+) from (.+?)\. Total: \$([\d.]+)/.exec(
    JSON.stringify(body.messages),
  );
  const cents = Math.round(100 * Number(dollars));
  const isBooked = JSON.stringify(body.messages.at(-1)).includes('Booked.');
  return isBooked ? JSON.stringify({ number, cents }) : call('book', { number, vendor, cents });
}

export const client = mockClaude(bookkeeper, { batch: { delayMs: 500 } }).client();
